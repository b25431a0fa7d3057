/// @file
/// Dense algebra on Real and Dual, with a tape of O(n^2). Nothing here is public.
#pragma once

#include <cstddef>
#include <span>

#include "leangrad/scalar/complex.hpp"
#include "leangrad/scalar/real.hpp"

namespace leangrad::detail {

/// A matrix in someone else's memory.
template <class T>
struct Strided {
  T* data;
  std::ptrdiff_t rows, columns;
  std::ptrdiff_t row_stride, column_stride;

  T& operator()(std::ptrdiff_t i, std::ptrdiff_t j) const {
    return data[i * row_stride + j * column_stride];
  }
  Strided transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  /// With its rows in the opposite order. It must have some.
  Strided flipped() const {
    return {&(*this)(rows - 1, 0), rows, columns, -row_stride, column_stride};
  }
  Strided block(std::ptrdiff_t i, std::ptrdiff_t j, std::ptrdiff_t height,
                std::ptrdiff_t width) const {
    return {&(*this)(i, j), height, width, row_stride, column_stride};
  }
  Strided<const T> read_only() const { return {data, rows, columns, row_stride, column_stride}; }
};

// In these, T is Real or Dual, and A and B are T or double. For add_product(), substitute() and
// factor_lu(), all three may instead be one complex type of Real or Dual.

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

}  // namespace leangrad::detail
