// Finds a pivot that is only rounding, although the terms that cancelled in it do not show that,
// since they carry the errors of earlier steps. Both backends compile this file.
//
// To first order, an error E in A = L U changes pivot k by y^T E x. Here y and x end in 1 at k, and
// are the vectors that the leading k + 1 rows and columns would annihilate if that pivot were 0.
// Each product in L U is taken to round independently: once itself, and once in each subtraction
// that comes before it, since it is then still part of the running total.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace leangrad::detail {

/// Whether a pivot is so far below the `size` of its column that hidden_pivot() must look at it.
template <class T>
bool is_doubtful_pivot(T pivot, T size, T rounding) {
  return std::abs(pivot) <= 4 * std::sqrt(rounding) * size;
}

/// `elements(i, j)` reads LU factors in one matrix, or a lower Cholesky factor.
template <class Elements>
struct TriangularFactors {
  Elements elements;
  std::int64_t n;
  bool is_cholesky;

  double lower(std::int64_t i, std::int64_t j) const {
    return i == j && !is_cholesky ? 1 : elements(i, j);
  }
  double upper(std::int64_t i, std::int64_t j) const {
    return is_cholesky ? elements(j, i) : elements(i, j);
  }

  /// The error of pivot k for a relative rounding of 1, over that pivot.
  double error_of(std::int64_t k, double* room) const {
    double* vector = room;
    double* squares = room + n;  // Of y_i L_im, once for each rounding, summed over i.
    for (std::int64_t m = 0; m < k; ++m) vector[m] = squares[m] = 0;
    for (std::int64_t i = k; i >= 0; --i) {
      const double y = (i == k ? 1 : -vector[i]) / lower(i, i);
      double roundings = 0;
      for (std::int64_t m = 0; m < i; ++m) {
        const double term = y * lower(i, m);
        vector[m] += term;
        roundings += term != 0 ? 1 : 0;
        squares[m] += roundings * term * term;
      }
      if (i < k) squares[i] += (roundings + 1) * vector[i] * vector[i];
    }
    double variance = 0;
    vector[k] = 1 / upper(k, k);
    for (std::int64_t m = k - 1; m >= 0; --m) {
      double sum = 0;
      double of_squares = 0;
      for (std::int64_t j = m + 1; j <= k; ++j) {
        const double term = upper(m, j) * vector[j];
        sum += term;
        of_squares += term * term;
      }
      vector[m] = -sum / upper(m, m);
      variance += squares[m] * (of_squares + sum * sum);
    }
    return std::sqrt(variance);
  }

  /// One more than the index of such a pivot, or 0. `room` holds 2 n numbers.
  ///
  /// To keep the cost at O(n^2) it tries three: the last, the smallest beside what was subtracted
  /// from it, and the smallest beside its column.
  std::int64_t hidden_pivot(double rounding, double* room) const {
    std::int64_t tried[] = {n - 1, n - 1, n - 1};
    double worst[] = {0, 0};
    for (std::int64_t k = 1; k < n; ++k) {
      double subtracted = 0;
      double column = 0;
      for (std::int64_t j = 0; j < k; ++j) {
        subtracted += std::abs(lower(k, j) * upper(j, k));
        column = std::max(column, std::abs(upper(j, k)));
      }
      const double ratios[] = {subtracted / std::abs(lower(k, k) * upper(k, k)),
                               column / std::abs(upper(k, k))};
      for (int i = 0; i < 2; ++i) {
        if (!(ratios[i] > worst[i])) continue;
        worst[i] = ratios[i];
        tried[i] = k;
      }
    }
    // The errors of a symmetric matrix come in equal pairs, so they add up to more.
    const double margin = is_cholesky ? 0.5 : 0.2;
    std::int64_t first = n;
    for (int i = 0; i < 3; ++i) {
      const std::int64_t k = tried[i];
      if (k >= first || (i > 0 && (k == tried[0] || k == tried[i - 1]))) continue;
      const double error = error_of(k, room);
      if (std::isfinite(error) && margin * rounding * error >= 1) first = k;
    }
    return first < n ? first + 1 : 0;
  }
};

}  // namespace leangrad::detail
