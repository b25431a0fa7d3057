/// @file
/// Dense algebra on active numbers. Nothing here is public.
///
/// Small matrices take plain loops. Large ones of Real or Dual go to rules, directly or by halving,
/// and so have a tape of O(n^2). No step skips an element for being zero.
#pragma once

#include <array>
#include <cmath>
#include <complex>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "leangrad/scalar/complex.hpp"
#include "leangrad/scalar/strided.hpp"

/// @cond
namespace leangrad::detail {

// In these, T is an active type, and A and B are T or double. For add_product(), substitute() and
// factor_lu(), all three may instead be one complex type of those.

/// `c += scale a b`.
template <class T, class A, class B>
void add_product(Strided<T> c, const T& scale, Strided<const A> a, Strided<const B> b);

/// Replaces `b` with its product by the inverse of one triangle of `a`.
template <class T, class A>
void substitute(Strided<const A> a, bool upper, bool unit_diagonal, Strided<T> b);

/// The same for the whole of `a`. Throws LinalgError if that is singular.
template <class T, class A>
void solve_in_place(Strided<const A> a, Strided<T> b);

/// Factors the lower triangle in place. Gives the first pivot that is not positive, or else -1.
template <class T>
std::ptrdiff_t factor_cholesky(Strided<T> a);

/// Turns the factor of `A` into that of `A + weight v v^T`. It overwrites the column `v`, and
/// returns as factor_cholesky() does.
template <class T>
std::ptrdiff_t update_cholesky(Strided<T> lower, Strided<T> v, const T& weight);

/// Factors a square matrix in place, swapping row i with row `swaps[i]` at step i.
/// Throws LinalgError at a zero pivot below which a derivative would be lost.
template <class T>
void factor_lu(Strided<T> a, std::span<int> swaps);

// The rules, for Real and Dual. None takes an empty matrix.

template <class T, class A, class B>
void add_product_by_rule(Strided<T> c, const T& scale, Strided<const A> a, Strided<const B> b);

template <class T, class A>
void substitute_by_rule(Strided<const A> lower, bool unit_diagonal, Strided<T> b);

template <class T, class A>
void solve_by_rule(Strided<const A> a, Strided<T> b);

/// Returns false, and changes nothing, if `a` is singular to working precision.
bool factor_lu_by_rule(Strided<Real> a, std::span<int> swaps);

[[noreturn]] void throw_wrong_product(const std::array<std::ptrdiff_t, 6>& sizes);
[[noreturn]] void throw_wrong_system(std::ptrdiff_t rows, std::ptrdiff_t columns,
                                     std::ptrdiff_t b_rows, std::ptrdiff_t b_columns);
[[noreturn]] void throw_oblong_lu(std::ptrdiff_t rows, std::ptrdiff_t columns);
[[noreturn]] void throw_zero_pivot(std::ptrdiff_t pivot);
[[noreturn]] void throw_singular_matrix(std::ptrdiff_t pivot);
[[noreturn]] void throw_blue_norm_at_zero();

// Under this many multiplications, statements are faster than a rule.
inline constexpr std::ptrdiff_t least_rule_work = 192;
inline constexpr std::ptrdiff_t largest_unhalved = 8;

// Whether there is anything to solve.
template <class A, class T>
bool check_system(Strided<A> a, Strided<T> b) {
  if (a.rows != a.columns || a.rows != b.rows) {
    throw_wrong_system(a.rows, a.columns, b.rows, b.columns);
  }
  return b.rows > 0 && b.columns > 0;
}

template <class T>
void swap_rows(Strided<T> a, std::ptrdiff_t first, std::ptrdiff_t second) {
  for (std::ptrdiff_t j = 0; j < a.columns; ++j) std::swap(a(first, j), a(second, j));
}

template <class T>
void eliminate_column(Strided<T> a, std::ptrdiff_t k, std::span<int> swaps) {
  std::ptrdiff_t best = k;
  for (std::ptrdiff_t i = k + 1; i < a.rows; ++i) {
    if (std::abs(plain_value(a(i, k))) > std::abs(plain_value(a(best, k)))) best = i;
  }
  swaps[k] = static_cast<int>(best);
  swap_rows(a, k, best);
  for (std::ptrdiff_t i = k + 1; i < a.rows; ++i) {
    if (plain_value(a(k, k)) != 0.0) {
      a(i, k) /= a(k, k);
    } else if (has_derivative(a(i, k))) {
      throw_zero_pivot(k);
    }
  }
}

// Factors the columns [begin, end). The rows are swapped whole.
template <class T>
void factor_columns(Strided<T> a, std::ptrdiff_t begin, std::ptrdiff_t end, std::span<int> swaps) {
  if (end - begin == 1) return eliminate_column(a, begin, swaps);
  const std::ptrdiff_t middle = (begin + end) / 2;
  const std::ptrdiff_t done = middle - begin;
  const std::ptrdiff_t below = a.rows - middle;
  factor_columns(a, begin, middle, swaps);
  const Strided<T> upper = a.block(begin, middle, done, end - middle);
  substitute(a.block(begin, begin, done, done).read_only(), false, true, upper);
  add_product(a.block(middle, middle, below, end - middle), T(-1),
              a.block(middle, begin, below, done).read_only(), upper.read_only());
  factor_columns(a, middle, end, swaps);
}

template <class T>
std::ptrdiff_t factor_small_cholesky(Strided<T> a) {
  for (std::ptrdiff_t k = 0; k < a.rows; ++k) {
    for (std::ptrdiff_t i = k; i < a.rows; ++i) {
      for (std::ptrdiff_t j = 0; j < k; ++j) a(i, k) -= a(i, j) * a(k, j);
      if (i == k && value_of(a(k, k)) <= 0) return k;
      a(i, k) = i == k ? leangrad::sqrt(a(k, k)) : a(i, k) / a(k, k);
    }
  }
  return -1;
}

template <class T, class A, class B>
void add_product(Strided<T> c, const T& scale, Strided<const A> a, Strided<const B> b) {
  if (a.rows != c.rows || a.columns != b.rows || b.columns != c.columns) {
    throw_wrong_product({a.rows, a.columns, b.rows, b.columns, c.rows, c.columns});
  }
  if constexpr (Precompiled<PartOf<T>>) {
    // To a sparsity pattern, each output of a rule depends on all its operands.
    if (a.columns > 1 && c.rows * c.columns * a.columns >= least_rule_work &&
        !real_cursor.keeps_zeros) {
      return add_product_by_rule(c, scale, a, b);
    }
  }
  for_each_index(c, [&](std::ptrdiff_t i, std::ptrdiff_t j) {
    T total;
    for (std::ptrdiff_t k = 0; k < a.columns; ++k) total += a(i, k) * b(k, j);
    c(i, j) += scale * total;
  });
}

template <class T, class A>
void substitute(Strided<const A> a, bool upper, bool unit_diagonal, Strided<T> b) {
  if (!check_system(a, b)) return;
  if (upper) {  // It is a lower triangle, read from its last row and column.
    a = a.flipped().transposed().flipped().transposed();
    b = b.flipped();
  }
  if constexpr (Precompiled<PartOf<T>>) {
    if (a.rows * (a.rows - 1) / 2 * b.columns >= least_rule_work) {
      return substitute_by_rule(a, unit_diagonal, b);
    }
  }
  for_each_index(b, [&](std::ptrdiff_t i, std::ptrdiff_t j) {
    for (std::ptrdiff_t k = 0; k < i; ++k) b(i, j) -= a(i, k) * b(k, j);
    if (!unit_diagonal) b(i, j) /= a(i, i);
  });
}

template <class T, class A>
void solve_in_place(Strided<const A> a, Strided<T> b) {
  if (!check_system(a, b)) return;
  if constexpr (Precompiled<T>) {
    solve_by_rule(a, b);
  } else {
    const ScratchMatrix<T> lu(a.rows, a.rows);
    for_each_index(a, [&](std::ptrdiff_t i, std::ptrdiff_t j) { lu(i, j) = a(i, j); });
    std::vector<int> swaps(a.rows);
    factor_lu(*lu, swaps);
    for (std::ptrdiff_t i = 0; i < a.rows; ++i) {
      if (lu(i, i).value() == 0) throw_singular_matrix(i);
      swap_rows(b, i, swaps[i]);
    }
    substitute(lu.read_only(), false, true, b);
    substitute(lu.read_only(), true, false, b);
  }
}

template <class T>
std::ptrdiff_t factor_cholesky(Strided<T> a) {
  if (a.rows <= largest_unhalved) return factor_small_cholesky(a);
  const std::ptrdiff_t half = a.rows / 2;
  const std::ptrdiff_t rest = a.rows - half;
  const Strided<T> corner = a.block(0, 0, half, half);
  const Strided<T> below = a.block(half, 0, rest, half);
  const Strided<T> trailing = a.block(half, half, rest, rest);
  if (const std::ptrdiff_t failed = factor_cholesky(corner); failed >= 0) return failed;
  substitute(corner.read_only(), false, false, below.transposed());

  const ScratchMatrix<T> square(rest, rest);
  add_product(*square, T(1), below.read_only(), below.read_only().transposed());
  for_each_index(trailing, [&](std::ptrdiff_t i, std::ptrdiff_t j) {
    if (j <= i) trailing(i, j) -= square(i, j);
  });
  const std::ptrdiff_t failed = factor_cholesky(trailing);
  return failed >= 0 ? half + failed : failed;
}

// Each step takes one element of v into one column, and leaves a weight for the rest of v.
template <class T>
std::ptrdiff_t update_cholesky(Strided<T> lower, Strided<T> v, const T& weight) {
  T remaining = weight;
  for (std::ptrdiff_t j = 0; j < lower.rows; ++j) {
    const T ratio = v(j, 0) / lower(j, j);
    const T growth = 1 + remaining * ratio * ratio;
    if (growth.value() <= 0) return j;
    const T stretch = leangrad::sqrt(growth);
    const T share = remaining * ratio / stretch;
    lower(j, j) *= stretch;
    for (std::ptrdiff_t i = j + 1; i < lower.rows; ++i) {
      v(i, 0) -= ratio * lower(i, j);
      lower(i, j) = stretch * lower(i, j) + share * v(i, 0);
    }
    remaining /= growth;
  }
  return -1;
}

template <class T>
void factor_lu(Strided<T> a, std::span<int> swaps) {
  if (a.rows != a.columns) throw_oblong_lu(a.rows, a.columns);
  if constexpr (std::is_same_v<T, Real>) {
    if (a.rows > largest_unhalved && factor_lu_by_rule(a, swaps)) return;
  }
  if (a.rows > 0) factor_columns(a, 0, a.rows, swaps);
}

// These declare the routines for one type, each after the keywords that are given.
#define LEANGRAD_MATRIX_ROUTINES(T, ...)                                                       \
  __VA_ARGS__ void add_product(Strided<T>, const T&, Strided<const T>, Strided<const T>);      \
  __VA_ARGS__ void add_product(Strided<T>, const T&, Strided<const T>, Strided<const double>); \
  __VA_ARGS__ void add_product(Strided<T>, const T&, Strided<const double>, Strided<const T>); \
  __VA_ARGS__ void substitute(Strided<const T>, bool, bool, Strided<T>);                       \
  __VA_ARGS__ void substitute(Strided<const double>, bool, bool, Strided<T>);                  \
  __VA_ARGS__ void solve_in_place(Strided<const T>, Strided<T>);                               \
  __VA_ARGS__ void solve_in_place(Strided<const double>, Strided<T>);                          \
  __VA_ARGS__ std::ptrdiff_t factor_cholesky(Strided<T>);                                      \
  __VA_ARGS__ std::ptrdiff_t update_cholesky(Strided<T>, Strided<T>, const T&);                \
  __VA_ARGS__ void factor_lu(Strided<T>, std::span<int>);

#define LEANGRAD_COMPLEX_MATRIX_ROUTINES(Z, ...)                                          \
  __VA_ARGS__ void add_product(Strided<Z>, const Z&, Strided<const Z>, Strided<const Z>); \
  __VA_ARGS__ void substitute(Strided<const Z>, bool, bool, Strided<Z>);                  \
  __VA_ARGS__ void factor_lu(Strided<Z>, std::span<int>);

LEANGRAD_MATRIX_ROUTINES(Real, extern template)
LEANGRAD_MATRIX_ROUTINES(Dual, extern template)
LEANGRAD_COMPLEX_MATRIX_ROUTINES(std::complex<Real>, extern template)
LEANGRAD_COMPLEX_MATRIX_ROUTINES(std::complex<Dual>, extern template)

}  // namespace leangrad::detail
/// @endcond
