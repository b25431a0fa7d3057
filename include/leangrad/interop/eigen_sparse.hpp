/// @file
/// Eigen's sparse code leaves out elements that are zero, which would drop their derivatives. These
/// take the place of the steps that do so, and leave out only constants. Include
/// leangrad/eigen.hpp.
#pragma once

#include <new>

#include <Eigen/Dense>
#include <Eigen/SparseCore>

#include "leangrad/interop/eigen_rules.hpp"

/// @cond
namespace leangrad::detail {

template <class T>
bool is_constant_zero(const T& x) {
  return x == 0 && !has_derivative(x);
}

template <class Lhs, class Rhs, int Mode>
struct SparseSubstitution {
  static void run(const Lhs& lhs, Rhs& b) {
    using Entry = typename Eigen::internal::evaluator<Lhs>::InnerIterator;
    constexpr bool upper = (Mode & Eigen::Upper) != 0;
    const Eigen::internal::evaluator<Lhs> a(lhs);
    for (Eigen::Index k = 0; k < b.cols(); ++k) {
      for (Eigen::Index step = 0; step < lhs.cols(); ++step) {
        const Eigen::Index j = upper ? lhs.cols() - 1 - step : step;
        auto& x = b.coeffRef(j, k);
        if (is_constant_zero(x)) continue;
        if constexpr ((Mode & Eigen::UnitDiag) == 0) {
          Entry diagonal(a, j);
          while (diagonal && diagonal.index() != j) ++diagonal;
          x /= diagonal ? diagonal.value() : typename Lhs::Scalar(0);
        }
        for (Entry entry(a, j); entry; ++entry) {
          const Eigen::Index i = entry.index();
          if (upper ? i < j : i > j) b.coeffRef(i, k) -= x * entry.value();
        }
      }
    }
  }
};

/// An expression that is computed at once, into a sparse matrix.
template <class Plain>
class ComputedSparse : public Eigen::internal::evaluator<Plain> {
  using Base = Eigen::internal::evaluator<Plain>;

 protected:
  template <class Expression>
  explicit ComputedSparse(const Expression& x) : result_(x) {
    ::new (static_cast<Base*>(this)) Base(result_);
  }

  Plain result_;
};

template <class Plain, class X>
Plain as_sparse(const X& x) {
  if constexpr (requires { x.sparseView(); }) {
    return x.template cast<typename Plain::Scalar>().sparseView();
  } else {
    return x.template cast<typename Plain::Scalar>();
  }
}

template <class Lhs, class Rhs, bool Transposed>
using OuterProductOf = Eigen::SparseMatrix<typename Eigen::Product<Lhs, Rhs>::Scalar,
                                           Transposed ? Eigen::RowMajor : Eigen::ColMajor,
                                           typename Eigen::Product<Lhs, Rhs>::StorageIndex>;

}  // namespace leangrad::detail

namespace Eigen {

namespace internal {

// sparseView() and prune() ask this. Under a positive threshold an element is dropped nearby too,
// so its derivative is rightly zero.
template <leangrad::detail::ActiveParts T>
struct scalar_fuzzy_impl<T>
    : scalar_fuzzy_default_impl<T, leangrad::detail::ComplexNumber<T>, false> {
  template <class Other>
  static bool isMuchSmallerThan(const T& x, const Other& reference,
                                const leangrad::detail::PartOf<T>& precision) {
    using leangrad::detail::plain_value;
    if (reference == Other(0)) return leangrad::detail::is_constant_zero(x);
    return std::abs(plain_value(x)) <= std::abs(plain_value(reference)) * precision.value();
  }
};

template <class Lhs, class Rhs, int Mode>
requires leangrad::detail::AnyActive<Rhs>
struct sparse_solve_triangular_selector<Lhs, Rhs, Mode, Lower, ColMajor>
    : leangrad::detail::SparseSubstitution<Lhs, Rhs, Mode> {
};

template <class Lhs, class Rhs, int Mode>
requires leangrad::detail::AnyActive<Rhs>
struct sparse_solve_triangular_selector<Lhs, Rhs, Mode, Upper, ColMajor>
    : leangrad::detail::SparseSubstitution<Lhs, Rhs, Mode> {
};

template <class Lhs, class Rhs, int Mode, int UpLo>
requires leangrad::detail::AnyActive<Rhs>
struct sparse_solve_triangular_sparse_selector<Lhs, Rhs, Mode, UpLo, ColMajor> {
  static void run(const Lhs& lhs, Rhs& b) {
    using Column = VectorX<typename Rhs::Scalar>;
    SparseMatrix<typename Rhs::Scalar, ColMajor, typename Rhs::StorageIndex> x(b.rows(), b.cols());
    for (Index k = 0; k < b.cols(); ++k) {
      Column column = b.col(k);
      leangrad::detail::SparseSubstitution<Lhs, Column, Mode>::run(lhs, column);
      x.startVec(k);
      for (Index i = 0; i < b.rows(); ++i) {
        if (!leangrad::detail::is_constant_zero(column[i])) x.insertBack(i, k) = column[i];
      }
    }
    x.finalize();
    b = x;
  }
};

template <class Lhs, class Rhs, int Options>
requires leangrad::detail::AnyActive<Lhs, Rhs>
struct unary_evaluator<SparseView<Product<Lhs, Rhs, Options>>, IteratorBased>
    : leangrad::detail::ComputedSparse<
          typename SparseView<Product<Lhs, Rhs, Options>>::PlainObject> {
  using XprType = SparseView<Product<Lhs, Rhs, Options>>;

  explicit unary_evaluator(const XprType& pruned)
      : unary_evaluator::ComputedSparse(pruned.nestedExpression()) {
    this->result_.prune(pruned.reference(), pruned.epsilon());
  }
};

template <class Lhs, class Rhs, bool Transposed>
requires leangrad::detail::AnyActive<Lhs, Rhs>
struct sparse_dense_outer_product_evaluator<Lhs, Rhs, Transposed>
    : leangrad::detail::ComputedSparse<leangrad::detail::OuterProductOf<Lhs, Rhs, Transposed>> {
  using Plain = leangrad::detail::OuterProductOf<Lhs, Rhs, Transposed>;

  sparse_dense_outer_product_evaluator(const Lhs& column, const Rhs& row)
      : sparse_dense_outer_product_evaluator::ComputedSparse(
            leangrad::detail::as_sparse<Plain>(column) * leangrad::detail::as_sparse<Plain>(row)) {}
};

}  // namespace internal
}  // namespace Eigen
/// @endcond
