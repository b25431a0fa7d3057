// Scaling and complete pivoting give A = L D U, with L and U well conditioned. So the cofactors of
// A along X are L^-T C U^-T, where C are those of the diagonal D along L^-1 X U^-1.
//
// A derivative of order k lacks the k smallest pivots, and dividing by them is what loses digits.
// But it is a polynomial of degree k in a shift of those pivots. So it is interpolated from shifts
// that make them as large as the next one.
#include <algorithm>
#include <climits>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "linalg/cofactors.hpp"

namespace leangrad::detail {
namespace {

struct Square {
  explicit Square(std::size_t size) : n(size), elements(size * size) {}
  double& operator()(std::size_t i, std::size_t j) { return elements[i * n + j]; }
  double operator()(std::size_t i, std::size_t j) const { return elements[i * n + j]; }

  // Row i gets `factor` times row k of `from`.
  void add_to_row(std::size_t i, double factor, const Square& from, std::size_t k,
                  std::size_t first = 0) {
    for (std::size_t j = first; j < n && factor != 0; ++j)
      elements[i * n + j] += factor * from(k, j);
  }
  void transpose() {
    for (std::size_t i = 0; i < n; ++i) {
      for (std::size_t j = 0; j < i; ++j) std::swap(elements[i * n + j], elements[j * n + i]);
    }
  }

  std::size_t n;
  std::vector<double> elements;
};

// The exponent of the largest element of each line. One of zeros counts as the smallest other.
template <class Exponent>
std::vector<int> exponents_of_lines(std::size_t n, Exponent exponent) {
  std::vector<int> lines(n, INT_MIN);
  int smallest = INT_MAX;
  for (std::size_t i = 0; i < n; ++i) {
    for (std::size_t j = 0; j < n; ++j) lines[i] = std::max(lines[i], exponent(i, j));
    if (lines[i] != INT_MIN) smallest = std::min(smallest, lines[i]);
  }
  std::ranges::replace(lines, INT_MIN, smallest == INT_MAX ? 0 : smallest);
  return lines;
}

int exponent_of(double x, int shift) { return x == 0 ? INT_MIN : std::ilogb(x) - shift; }

using Operands = std::span<const std::span<const double>>;

// The exponent of the largest operand at each place, with every direction as large as A. Scales
// that suited A alone could spread the elements of a direction far apart, and their powers would
// cancel.
std::vector<int> shared_exponents(Operands operands) {
  const auto top_of = [](std::span<const double> x) {
    const auto [least, most] = std::ranges::minmax(x);
    return least == 0 && most == 0 ? 0 : std::ilogb(std::max(-least, most));
  };
  std::vector<int> exponents(operands[0].size(), INT_MIN);
  for (const std::span<const double> x : operands) {
    const int shift = top_of(x) - top_of(operands[0]);
    for (std::size_t at = 0; at < x.size(); ++at)
      exponents[at] = std::max(exponents[at], exponent_of(x[at], shift));
  }
  return exponents;
}

// A power of two is kept apart from the numbers, so that only the result can overflow.
class DiagonalForm {
 public:
  DiagonalForm(Operands operands, std::size_t n) : n_(n), ldu_(n), rows_(n), columns_(n) {
    std::iota(rows_.begin(), rows_.end(), 0);
    columns_ = rows_;
    const std::vector<int> units = shared_exponents(operands);
    row_scales_ =
        exponents_of_lines(n, [&](std::size_t i, std::size_t j) { return units[i * n + j]; });
    column_scales_ = exponents_of_lines(n, [&](std::size_t j, std::size_t i) {
      return units[i * n + j] == INT_MIN ? INT_MIN : units[i * n + j] - row_scales_[i];
    });
    for (std::size_t i = 0; i < n; ++i) exponent_ += row_scales_[i] + column_scales_[i];
    ldu_ = scaled(operands[0], 0);
    for (std::size_t k = 0; k < n && bring_up_pivot(k); ++k) {
      for (std::size_t i = k + 1; i < n; ++i)
        ldu_.add_to_row(i, -(ldu_(i, k) /= pivot(k)), ldu_, k, k + 1);
      for (std::size_t j = k + 1; j < n; ++j) ldu_(k, j) /= pivot(k);
    }
  }

  double pivot(std::size_t k) const { return ldu_(k, k); }

  /// L^-1 X U^-1, for an X that is not zero. Its size goes into the result.
  Square take_direction(std::span<const double> x) {
    int largest = INT_MIN;
    for (std::size_t at = 0; at < x.size(); ++at)
      largest =
          std::max(largest, exponent_of(x[at], row_scales_[at / n_] + column_scales_[at % n_]));
    exponent_ += largest;
    Square y = scaled(x, largest);
    for (const bool by_upper : {false, true}) {
      for (std::size_t i = 0; i < n_; ++i) {
        for (std::size_t k = 0; k < i; ++k)
          y.add_to_row(i, -(by_upper ? ldu_(k, i) : ldu_(i, k)), y, k);
      }
      y.transpose();
    }
    return y;
  }

  void multiply_result_by(double factor) {
    int exponent = 0;
    mantissa_ = std::frexp(mantissa_ * factor, &exponent);
    exponent_ += exponent;
  }

  /// L^-T C U^-T, in the order and the units of A.
  void write(Square c, std::span<double> result) const {
    for (const bool by_upper : {false, true}) {
      for (std::size_t i = n_; i-- > 0;) {
        for (std::size_t k = i + 1; k < n_; ++k)
          c.add_to_row(i, -(by_upper ? ldu_(i, k) : ldu_(k, i)), c, k);
      }
      c.transpose();
    }
    for (std::size_t i = 0; i < n_; ++i) {
      for (std::size_t j = 0; j < n_; ++j)
        result[rows_[i] * n_ + columns_[j]] =
            std::ldexp(mantissa_ * c(i, j), exponent_ - scale_of(i, j));
    }
  }

 private:
  int scale_of(std::size_t i, std::size_t j) const {
    return row_scales_[rows_[i]] + column_scales_[columns_[j]];
  }

  Square scaled(std::span<const double> x, int shift) const {
    Square y(n_);
    for (std::size_t i = 0; i < n_; ++i) {
      for (std::size_t j = 0; j < n_; ++j)
        y(i, j) = std::ldexp(x[rows_[i] * n_ + columns_[j]], -scale_of(i, j) - shift);
    }
    return y;
  }

  // It is false if only zeros are left.
  bool bring_up_pivot(std::size_t k) {
    std::size_t row = k;
    std::size_t column = k;
    double largest = 0;
    for (std::size_t i = k; i < n_; ++i) {
      for (std::size_t j = k; j < n_; ++j) {
        if (std::abs(ldu_(i, j)) > largest) largest = std::abs(ldu_(row = i, column = j));
      }
    }
    for (std::size_t j = 0; j < n_; ++j) std::swap(ldu_(k, j), ldu_(row, j));
    for (std::size_t i = 0; i < n_; ++i) std::swap(ldu_(i, k), ldu_(i, column));
    std::swap(rows_[k], rows_[row]);
    std::swap(columns_[k], columns_[column]);
    if ((row != k) != (column != k)) mantissa_ = -mantissa_;
    return largest != 0;
  }

  std::size_t n_;
  Square ldu_;
  std::vector<std::size_t> rows_, columns_;
  std::vector<int> row_scales_, column_scales_;
  double mantissa_ = 1;
  int exponent_ = 0;
};

// The recurrence of cofactors.cpp at a regular diagonal, whose determinant is given.
Square diagonal_cofactors(const std::vector<double>& diagonal, double determinant,
                          const std::vector<Square>& directions) {
  const std::size_t n = diagonal.size();
  std::vector<Square> of_set;
  for (std::size_t set = 0; set < std::size_t{1} << directions.size(); ++set) {
    Square c(n);
    for (std::size_t j = 0; j < directions.size(); ++j) {
      if ((set >> j & 1U) == 0) continue;
      const Square& without = of_set[set ^ std::size_t{1} << j];
      const Square& x = directions[j];
      determinant =
          std::inner_product(x.elements.begin(), x.elements.end(), without.elements.begin(), 0.0);
      for (std::size_t i = 0; i < n; ++i) {
        for (std::size_t k = 0; k < n; ++k) c.add_to_row(i, -x(k, i), without, k);
      }
    }
    for (std::size_t i = 0; i < n; ++i) {
      c(i, i) += determinant;
      for (std::size_t j = 0; j < n; ++j) c(i, j) /= diagonal[i];
    }
    of_set.push_back(std::move(c));
  }
  return std::move(of_set.back());
}

// Lagrange's weight at 0 for the node `t`, among those from 2 to `last` and their negatives.
double weight_of_node(int t, int last) {
  double weight = 0.5;
  for (int other = 2; other <= last; ++other) {
    if (other != std::abs(t)) weight *= other * other / static_cast<double>(other * other - t * t);
  }
  return weight;
}

}  // namespace

void singular_cofactors(std::span<const std::span<const double>> operands, std::size_t n,
                        std::span<double> result) {
  const auto is_zero = [](std::span<const double> x) {
    return std::ranges::all_of(x, [](double each) { return each == 0; });
  };
  const auto is_finite = [](std::span<const double> x) {
    return std::ranges::all_of(x, [](double each) { return std::isfinite(each); });
  };
  const auto give_zeros = [&] { std::ranges::fill(result, 0); };
  if (std::ranges::any_of(operands.subspan(1), is_zero)) return give_zeros();
  if (!std::ranges::all_of(operands, is_finite)) return;

  DiagonalForm form(operands, n);
  const std::size_t kept = n - operands.size();
  const double unit = kept > 0 ? std::abs(form.pivot(kept - 1)) : 1;
  if (unit == 0) return give_zeros();
  for (std::size_t k = 0; k < kept; ++k) form.multiply_result_by(form.pivot(k));
  std::vector<Square> directions;
  for (const std::span<const double> x : operands.subspan(1))
    directions.push_back(form.take_direction(x));

  // In this unit the shifted pivots are at most 1, so no node brings one near zero.
  double reach = unit;
  for (std::size_t k = kept; k < n; ++k) reach = std::max(reach, std::abs(form.pivot(k)));
  const int last = 2 + static_cast<int>(operands.size() / 2);
  Square total(n);
  for (int size = 2; size <= last; ++size) {
    for (const int t : {-size, size}) {
      std::vector<double> diagonal(n);
      double shifted_product = 1;
      for (std::size_t k = 0; k < n; ++k) {
        diagonal[k] = form.pivot(k) / reach;
        if (k >= kept) shifted_product *= diagonal[k] += t;
      }
      const Square c = diagonal_cofactors(diagonal, shifted_product, directions);
      for (std::size_t i = 0; i < n; ++i) total.add_to_row(i, weight_of_node(t, last), c, i);
    }
  }
  form.write(std::move(total), result);
}

}  // namespace leangrad::detail
