/// @file
/// Sends Eigen's products, triangular solves, LLT and LU of active numbers to the library, by
/// specialising the templates through which Eigen reaches its own kernels.
/// Include leangrad/eigen.hpp.
#pragma once

#include <cstddef>
#include <type_traits>

#include <Eigen/Dense>

#include "leangrad/interop/eigen_traits.hpp"
#include "leangrad/scalar/matrix.hpp"

/// @cond
namespace leangrad::detail {

template <class... Matrices>
concept AnyActive = (ActiveParts<typename Matrices::Scalar> || ...);

template <class X>
auto strided(X& x) {
  return Strided<std::remove_pointer_t<decltype(x.data())>>{x.data(), x.rows(), x.cols(),
                                                            x.rowStride(), x.colStride()};
}

/// `x` itself if its elements lie in memory, and otherwise a matrix of them.
template <class X>
decltype(auto) in_memory(const X& x) {
  if constexpr (requires { x.toDenseMatrix(); }) {
    return x.toDenseMatrix();
  } else if constexpr ((X::Flags & Eigen::DirectAccessBit) != 0) {
    return x;
  } else {
    return x.eval();
  }
}

/// The same, with elements that the matrix rules take beside those of type `T`.
template <class T, class X>
decltype(auto) operand_beside(const X& x) {
  using Given = typename X::Scalar;
  if constexpr (Is<Given, T> || (Is<Given, double> && Active<T>)) {
    return in_memory(x);
  } else {
    return Eigen::MatrixX<T>(in_memory(x).template cast<T>());
  }
}

template <class Lhs, class Rhs>
struct EigenProduct : Eigen::internal::generic_product_impl_base<Lhs, Rhs, EigenProduct<Lhs, Rhs>> {
  using Scalar = typename Eigen::Product<Lhs, Rhs>::Scalar;

  template <class Destination>
  static void scaleAndAddTo(Destination& to, const Lhs& lhs, const Rhs& rhs, const Scalar& scale) {
    const auto& a = operand_beside<Scalar>(lhs);
    const auto& b = operand_beside<Scalar>(rhs);
    auto c = strided(to);
    // Eigen lets a row take the place of a column.
    if (Destination::IsVectorAtCompileTime && c.rows != a.rows()) c = c.transposed();
    add_product(c, scale, strided(a).read_only(), strided(b).read_only());
  }
};

template <class Lhs, class Rhs, int Side, int Mode>
struct EigenSubstitution {
  static void run(const Lhs& lhs, Rhs& rhs) {
    constexpr bool upper = (Mode & Eigen::Upper) != 0;
    constexpr bool unit_diagonal = (Mode & Eigen::UnitDiag) != 0;
    const auto& triangle = operand_beside<typename Rhs::Scalar>(lhs);
    const auto a = strided(triangle).read_only();
    if constexpr (Side == Eigen::OnTheLeft) {
      substitute(a, upper, unit_diagonal, strided(rhs));
    } else {
      substitute(a.transposed(), !upper, unit_diagonal, strided(rhs).transposed());
    }
  }
};

}  // namespace leangrad::detail

namespace Eigen::internal {

template <class Lhs, class Rhs>
requires leangrad::detail::AnyActive<Lhs, Rhs>
struct generic_product_impl<Lhs, Rhs, DenseShape, DenseShape, GemmProduct>
    : leangrad::detail::EigenProduct<Lhs, Rhs> {
};

template <class Lhs, class Rhs>
requires leangrad::detail::AnyActive<Lhs, Rhs>
struct generic_product_impl<Lhs, Rhs, DenseShape, DenseShape, GemvProduct>
    : leangrad::detail::EigenProduct<Lhs, Rhs> {
};

template <class Lhs, class Rhs, int Tag>
requires leangrad::detail::AnyActive<Lhs, Rhs>
struct generic_product_impl<Lhs, Rhs, TriangularShape, DenseShape, Tag>
    : leangrad::detail::EigenProduct<Lhs, Rhs> {
};

template <class Lhs, class Rhs, int Tag>
requires leangrad::detail::AnyActive<Lhs, Rhs>
struct generic_product_impl<Lhs, Rhs, DenseShape, TriangularShape, Tag>
    : leangrad::detail::EigenProduct<Lhs, Rhs> {
};

template <class Lhs, class Rhs, int Tag>
requires leangrad::detail::AnyActive<Lhs, Rhs>
struct generic_product_impl<Lhs, Rhs, SelfAdjointShape, DenseShape, Tag>
    : leangrad::detail::EigenProduct<Lhs, Rhs> {
};

template <class Lhs, class Rhs, int Tag>
requires leangrad::detail::AnyActive<Lhs, Rhs>
struct generic_product_impl<Lhs, Rhs, DenseShape, SelfAdjointShape, Tag>
    : leangrad::detail::EigenProduct<Lhs, Rhs> {
};

template <class Lhs, class Rhs, int Side, int Mode>
requires leangrad::detail::AnyActive<Rhs>
struct triangular_solver_selector<Lhs, Rhs, Side, Mode, NoUnrolling, 1>
    : leangrad::detail::EigenSubstitution<Lhs, Rhs, Side, Mode> {
};

template <class Lhs, class Rhs, int Side, int Mode>
requires leangrad::detail::AnyActive<Rhs>
struct triangular_solver_selector<Lhs, Rhs, Side, Mode, NoUnrolling, Dynamic>
    : leangrad::detail::EigenSubstitution<Lhs, Rhs, Side, Mode> {
};

template <leangrad::detail::Active T>
struct llt_inplace<T, Lower> {
  template <class Factor>
  static Index blocked(Factor& a) {
    return leangrad::detail::factor_cholesky(leangrad::detail::strided(a));
  }

  template <class Factor>
  static Index unblocked(Factor& a) {
    return blocked(a);
  }

  template <class Factor, class Vector>
  static Index rankUpdate(Factor& lower, const Vector& vector, const T& weight) {
    Matrix<T, Dynamic, 1> v = vector;
    return leangrad::detail::update_cholesky(leangrad::detail::strided(lower),
                                             leangrad::detail::strided(v), weight);
  }
};

template <leangrad::detail::ActiveParts T, int Order, int Size>
struct partial_lu_impl<T, Order, int, Size> {
  static void blocked_lu(Index rows, Index columns, T* data, Index stride, int* swaps, int& count) {
    leangrad::detail::factor_lu<T>(
        {data, rows, columns, Order == RowMajor ? stride : 1, Order == RowMajor ? 1 : stride},
        {swaps, static_cast<std::size_t>(rows)});
    count = 0;
    for (int i = 0; i < rows; ++i) count += swaps[i] != i ? 1 : 0;
  }
};

}  // namespace Eigen::internal
/// @endcond

namespace leangrad {

/// Solves `A X = B` for Eigen matrices of `double` or of active numbers.
///
/// On Real or Dual it records one rule, whose backward pass is one more solve. That is quicker than
/// `a.partialPivLu().solve(b)`, which differentiates the factors too.
/// @throws LinalgError If `a` is singular.
/// @throws ShapeError If it is not square, or `b` has another number of rows.
template <class A, class B>
auto solve(const Eigen::MatrixBase<A>& a, const Eigen::MatrixBase<B>& b) {
  using T = detail::Widest<typename A::Scalar, typename B::Scalar>;
  using Solution = Eigen::Matrix<std::conditional_t<detail::Active<T>, T, Real>,
                                 B::RowsAtCompileTime, B::ColsAtCompileTime>;
  Solution x = b;
  const auto& matrix = detail::operand_beside<typename Solution::Scalar>(a.derived());
  detail::solve_in_place(detail::strided(matrix).read_only(), detail::strided(x));
  if constexpr (detail::Active<T>) {
    return x;
  } else {
    return x.template cast<double>().eval();
  }
}

}  // namespace leangrad
