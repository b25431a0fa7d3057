// The inner numbers of a matrix of Real or Dual, and the arithmetic that its rules do on them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "core/memory/storage.hpp"
#include "kernel/run.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/scalar/real.hpp"
#include "leangrad/scalar/strided.hpp"

namespace leangrad::detail::dense {

inline constexpr const char* name = "Real";

inline const View& view(const Tensor& x) { return *Access::view(x); }

inline Tensor transposed(const Tensor& x) {
  const View& from = view(x);
  return make_view(from, {from.shape[1], from.shape[0]}, {from.strides[1], from.strides[0]});
}

// In a sweep zeros absorb, so that a NaN in a part that is not used spoils no derivative.
inline Tensor product(const Tensor& a, const Tensor& b, Zeros zeros = Zeros::absorbing) {
  Tensor out = allocate(name, {view(a).shape[0], view(b).shape[1]}, f64, cpu());
  run_on_views(primitive::Matmul{zeros}, std::array{&view(a), &view(b)}, std::array{&view(out)});
  return out;
}

/// `a + b`, where an undefined tensor is zero.
inline Tensor plus(Tensor a, Tensor b) {
  if (!a.defined() || !b.defined()) return a.defined() ? a : b;
  return std::move(a) + std::move(b);
}

/// A matrix of `double`, or of Jet if it has tangents.
struct Matrix {
  Tensor values, tangents;

  /// Of `element(i, j)`, which is a `double` or a Jet.
  template <class Element>
  static Matrix of(std::int64_t rows, std::int64_t columns, Element element) {
    constexpr bool has_tangents = Active<decltype(element(0, 0))>;
    Matrix matrix{allocate(name, {rows, columns}, f64, cpu()), {}};
    if (has_tangents) matrix.tangents = allocate(name, {rows, columns}, f64, cpu());
    double* value = data_of<double>(matrix.values);
    [[maybe_unused]] double* tangent = has_tangents ? data_of<double>(matrix.tangents) : nullptr;
    for (std::int64_t i = 0; i < rows; ++i) {
      for (std::int64_t j = 0; j < columns; ++j) {
        const auto number = element(i, j);
        *value++ = value_of(number);
        if constexpr (has_tangents) *tangent++ = ChainRule<Jet<double>>::tangent(number);
      }
    }
    return matrix;
  }

  /// Of the first of some numbers, in row-major order.
  template <class S>
  static Matrix of(const Shape& shape, std::span<const S> elements) {
    return of(shape[0], shape[1],
              [next = elements.data()](auto /*i*/, auto /*j*/) mutable { return *next++; });
  }

  /// Gives a function of an element's place in row-major order. The matrix must be contiguous.
  template <class S>
  auto elements() const {
    const double* tangent = tangents.defined() ? data_of<double>(tangents) : nullptr;
    return [value = data_of<double>(values), tangent](std::int64_t i) {
      S number = value[i];
      if constexpr (Active<S>) {
        if (tangent != nullptr) ChainRule<S>::tangent(number) = tangent[i];
      } else {
        static_cast<void>(tangent);
      }
      return number;
    };
  }

  /// Writes the elements times `sign`, and gives the rest of `out`.
  template <class S>
  std::span<S> write(std::span<S> out, int sign = 1) const {
    const auto element = elements<S>();
    const std::int64_t count = values.numel();
    for (std::int64_t i = 0; i < count; ++i) out[i] = sign > 0 ? element(i) : -element(i);
    return out.subspan(count);
  }
};

inline Matrix transposed(const Matrix& x) {
  return {transposed(x.values), x.tangents.defined() ? transposed(x.tangents) : Tensor()};
}

inline Matrix plus(Matrix a, Matrix b) {
  return {plus(std::move(a.values), std::move(b.values)),
          plus(std::move(a.tangents), std::move(b.tangents))};
}

inline Matrix negated(const Matrix& x) {
  return {-x.values, x.tangents.defined() ? -x.tangents : Tensor()};
}

inline Matrix product(const Matrix& a, const Matrix& b, Zeros zeros = Zeros::absorbing) {
  return {product(a.values, b.values, zeros),
          plus(a.tangents.defined() ? product(a.tangents, b.values) : Tensor(),
               b.tangents.defined() ? product(a.values, b.tangents) : Tensor())};
}

/// The part of a matrix that is read. The rest counts as constant zeros.
enum class Part : std::uint8_t { whole, lower, strictly_lower };

/// How many of the first elements of a row it has.
inline std::int64_t columns_in(Part part, std::int64_t row, std::int64_t columns) {
  return part == Part::whole ? columns : row + (part == Part::lower ? 1 : 0);
}

template <class X>
Matrix inner_matrix(Strided<const X> x, Part part = Part::whole) {
  return Matrix::of(x.rows, x.columns, [x, part](std::int64_t i, std::int64_t j) -> Inner<X> {
    if (j >= columns_in(part, i, x.columns)) return {};
    if constexpr (Active<X>) {
      return inner(x(i, j));
    } else {
      return x(i, j);
    }
  });
}

}  // namespace leangrad::detail::dense
