// Cholesky and LU factors of one row-major matrix, in place. Eigen takes all but the tiny ones.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include <Eigen/Cholesky>
#include <Eigen/LU>

#include "cpu/isa/simd.hpp"
#include "kernel/special/hidden_pivots.hpp"

namespace leangrad::detail::isa {
namespace {

// Up to these sizes, setting Eigen up costs more than the arithmetic.
constexpr std::int64_t largest_tiny = 16;
constexpr std::int64_t largest_tiny_lu = 48;

template <class T>
using RowMajor = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// A pivot is as good as zero if it is no larger than this share of what was subtracted from it.
template <class T>
constexpr T rounding = 4 * std::numeric_limits<T>::epsilon();

template <class T>
[[gnu::noinline]] std::int64_t hidden_pivot(const T* a, std::int64_t n, bool is_cholesky) {
  const auto elements = [=](std::int64_t i, std::int64_t j) -> double { return a[i * n + j]; };
  std::vector<double> room(static_cast<std::size_t>(2 * n));
  return TriangularFactors<decltype(elements)>{elements, n, is_cholesky}.hidden_pivot(rounding<T>,
                                                                                      room.data());
}

// It stops at a pivot that is not positive, and leaves that on the diagonal.
template <class T>
void tiny_cholesky(T* a, std::int64_t n) {
  for (std::int64_t j = 0; j < n; ++j) {
    T& pivot = a[j * n + j];
    if (!(pivot > 0)) return;
    pivot = std::sqrt(pivot);
    const T inverse = 1 / pivot;
    for (std::int64_t i = j + 1; i < n; ++i) {
      const T factor = a[i * n + j] *= inverse;
      for (std::int64_t k = j + 1; k <= i; ++k) a[i * n + k] -= factor * a[k * n + j];
    }
  }
}

template <class T>
std::int64_t cholesky(void* matrix, std::int64_t n) {
  T* a = static_cast<T*>(matrix);
  if (n <= largest_tiny) {
    tiny_cholesky(a, n);
  } else {
    // The public class does not tell which pivot failed.
    Eigen::Map<RowMajor<T>> map(a, n, n);
    const Eigen::Index failed = Eigen::internal::llt_inplace<T, Eigen::Lower>::blocked(map);
    if (failed >= 0) map(failed, failed) = 0;
  }
  bool has_doubt = false;
  for (std::int64_t i = 0; i < n; ++i) {
    T* row = a + i * n;
    const T subtracted = std::inner_product(row, row + i, row, T{0});
    if (!(row[i] > 0 && std::isfinite(row[i]) && row[i] * row[i] > rounding<T> * subtracted)) {
      return i + 1;
    }
    std::fill(row + i + 1, row + n, T{0});
    has_doubt = has_doubt || is_doubtful_pivot(row[i] * row[i], subtracted, rounding<T>);
  }
  return has_doubt ? hidden_pivot(a, n, true) : 0;
}

// The vectors start from the end, so that each load meets a whole store of the step before.
template <class T>
HWY_INLINE void subtract_multiple(T* row, T factor, const T* pivot_row, std::int64_t first,
                                  std::int64_t end) {
  const hn::CappedTag<T, 4> tag;
  constexpr auto width = static_cast<std::int64_t>(hn::MaxLanes(tag));
  for (; end - width >= first; end -= width) {
    T* part = row + end - width;
    hn::StoreU(hn::NegMulAdd(hn::Set(tag, factor), hn::LoadU(tag, pivot_row + end - width),
                             hn::LoadU(tag, part)),
               tag, part);
  }
  for (std::int64_t k = 1; k < width; ++k) {
    if (end - k >= first) row[end - k] -= factor * pivot_row[end - k];
  }
}

template <class T>
void tiny_lu(T* a, std::int64_t n, std::int64_t* permutation) {
  std::iota(permutation, permutation + n, 0);
  for (std::int64_t j = 0; j < n; ++j) {
    std::int64_t best = j;
    T largest = std::abs(a[j * n + j]);
    for (std::int64_t i = j + 1; i < n; ++i) {
      const T size = std::abs(a[i * n + j]);
      best = size > largest ? i : best;
      largest = size > largest ? size : largest;
    }
    if (best != j) std::swap_ranges(a + j * n, a + (j + 1) * n, a + best * n);
    std::swap(permutation[j], permutation[best]);
    const T pivot = a[j * n + j];
    for (std::int64_t i = j + 1; i < n && pivot != 0; ++i)
      subtract_multiple(a + i * n, a[i * n + j] /= pivot, a + j * n, j + 1, n);
  }
}

// One more than its index, or 0 if there is none.
template <class T>
std::int64_t first_lost_pivot(const T* lu, std::int64_t n) {
  bool has_doubt = false;
  for (std::int64_t i = 0; i < n; ++i) {
    T noise = 0;
    T column = 0;
    for (std::int64_t j = 0; j < i; ++j) {
      noise += rounding<T> * std::abs(lu[i * n + j] * lu[j * n + i]);
      column = std::max(column, std::abs(lu[j * n + i]));
    }
    if (std::isfinite(lu[i * n + i]) && std::abs(lu[i * n + i]) <= noise) return i + 1;
    has_doubt = has_doubt || is_doubtful_pivot(lu[i * n + i], column, rounding<T>);
  }
  return has_doubt ? hidden_pivot(lu, n, false) : 0;
}

template <class T>
std::int64_t lu(void* matrix, std::int64_t n, std::int64_t* permutation) {
  T* a = static_cast<T*>(matrix);
  if (n <= largest_tiny_lu) {
    tiny_lu(a, n, permutation);
  } else {
    // Pivoting runs down columns, so Eigen is faster on a column-major matrix.
    Eigen::Map<RowMajor<T>> map(a, n, n);
    const Eigen::PartialPivLU<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>> factors(map);
    map = factors.matrixLU();
    for (std::int64_t i = 0; i < n; ++i) permutation[factors.permutationP().indices()[i]] = i;
  }
  const std::int64_t status = first_lost_pivot(a, n);
  if (status == 0 || std::all_of(a, a + n * n, [](T x) { return std::isfinite(x); })) return status;
  // Such a matrix is not known to be singular, and a zero pivot may have kept NaN from spreading.
  std::fill_n(a, n * n, std::numeric_limits<T>::quiet_NaN());
  return 0;
}

}  // namespace

void add_triangular_factors(Kernels& kernels) {
  kernels.f32.cholesky = cholesky<float>;
  kernels.f64.cholesky = cholesky<double>;
  kernels.f32.lu = lu<float>;
  kernels.f64.lu = lu<double>;
}

}  // namespace leangrad::detail::isa
