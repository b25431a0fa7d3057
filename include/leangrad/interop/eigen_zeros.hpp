/// @file
/// Eigen skips work on elements that are zero, which would drop their derivatives. These take the
/// place of the steps that do so, as the matrix rules do for dense solves.
/// Include leangrad/eigen.hpp.
#pragma once

#include <limits>

#include <Eigen/Dense>

#include "leangrad/interop/eigen_rules.hpp"

/// @cond
namespace leangrad::detail {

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
        if (x == 0 && x.is_constant()) continue;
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

/// The reflection `I - tau v v^T` that takes `x` to `beta` times the first axis. `v` starts with 1,
/// and its other elements replace those of `x`.
///
/// Eigen takes the identity if those are zero. That is no limit of the reflections nearby, so here
/// it is taken only if there are none, or if all of `x` is zero.
template <class Vector, class T>
void make_reflection(Vector& x, T& tau, T& beta) {
  constexpr double least = std::numeric_limits<double>::min();
  const T first = x.coeff(0);
  T rest;
  for (Eigen::Index i = 1; i < x.size(); ++i) rest += square(x.coeff(i));
  const bool reflects =
      rest > least || isnan(rest) || (x.size() > 1 && first.value() * first.value() > least);
  const T length = sqrt(square(first) + rest);
  const T image = !reflects ? first : first >= 0 ? -length : length;
  for (Eigen::Index i = 1; i < x.size(); ++i) {
    x.coeffRef(i) = reflects ? x.coeff(i) / (first - image) : T(0);
  }
  tau = reflects ? (image - first) / image : T(0);
  beta = image;
}

template <class Vector, int Size>
using SegmentOf =
    Eigen::Block<Vector, Eigen::internal::traits<Vector>::Flags & Eigen::RowMajorBit ? 1 : Size,
                 Eigen::internal::traits<Vector>::Flags & Eigen::RowMajorBit ? Size : 1>;

}  // namespace leangrad::detail

namespace Eigen {

// The QR factorisations all make their reflections on a segment, and this is the only way in.
template <class Vector, int Size>
requires leangrad::detail::Active<typename internal::traits<Vector>::Scalar>
class VectorBlock<Vector, Size> : public leangrad::detail::SegmentOf<Vector, Size> {
  using Base = leangrad::detail::SegmentOf<Vector, Size>;
  static constexpr bool is_row = (internal::traits<Vector>::Flags & RowMajorBit) != 0;

 public:
  EIGEN_DENSE_PUBLIC_INTERFACE(VectorBlock)
  using Base::operator=;

  VectorBlock(Vector& vector, Index start, Index size)
      : Base(vector, is_row ? 0 : start, is_row ? start : 0, is_row ? 1 : size, is_row ? size : 1) {
  }
  VectorBlock(Vector& vector, Index start) : Base(vector, is_row ? 0 : start, is_row ? start : 0) {}

  void makeHouseholderInPlace(Scalar& tau, Scalar& beta) {
    leangrad::detail::make_reflection(*this, tau, beta);
  }
};

// It makes reflections of its own, which skip stored zeros.
template <class Matrix, class Ordering>
class SparseQR;

template <leangrad::detail::AnyActive Matrix, class Ordering>
class SparseQR<Matrix, Ordering> {
  static_assert(!leangrad::detail::AnyActive<Matrix>,
                "leangrad: SparseQR would drop derivatives; use SparseLU or a dense QR.");
};

namespace internal {

// Declared here, so that the sparse modules may be included later or not at all.
template <class Lhs, class Rhs, int Mode, int UpLo, int StorageOrder>
struct sparse_solve_triangular_selector;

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

}  // namespace internal
}  // namespace Eigen
/// @endcond
