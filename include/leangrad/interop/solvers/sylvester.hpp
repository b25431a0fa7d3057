/// @file
/// Functions of a matrix whose derivatives solve `P Z + Z P = C` for a self-adjoint `P`. That
/// divides by sums of eigenvalues and not by gaps, so ties do them no harm. Nothing here is public.
#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "leangrad/interop/solvers/ties.hpp"

/// @cond
namespace leangrad::detail::solvers {

template <class P>
class Sylvester {
 public:
  /// From the eigensystem of the values of `P`. If all the right sides are skew, a zero eigenvalue
  /// is harmless by itself.
  Sylvester(MatrixX<P> vectors, Eigen::VectorXd values, bool is_skew)
      : vectors_(std::move(vectors)), values_(std::move(values)), is_skew_(is_skew) {}

  /// Each correction by the plain equation makes one more order of derivative right.
  template <class Z>
  MatrixX<Z> solve([[maybe_unused]] const MatrixX<Z>& p, const MatrixX<Z>& c) const {
    MatrixX<Z> z = solve_plain(c);
    if constexpr (ActiveParts<Z>) {
      for (int order = 0; order < order_of<PartOf<Z>>(); ++order) {
        z += solve_plain(variation<Z>(c - times(p, z) - times(z, p)));
      }
    }
    return z;
  }

  std::size_t heap_bytes() const { return (vectors_.size() + values_.size()) * sizeof(P); }

 private:
  template <class Z>
  MatrixX<Z> solve_plain(const MatrixX<Z>& c) const {
    MatrixX<Z> turned = times(adjoint_of(vectors_), c, vectors_);
    const double least =
        is_skew_ && c.size() > 0 ? rounding_gap * values_.cwiseAbs().maxCoeff() : 0;
    for (Index j = 0; j < c.cols(); ++j) {
      for (Index i = 0; i < c.rows(); ++i) {
        const double sum = values_[i] + values_[j];
        turned(i, j) =
            is_skew_ && i == j ? Z(0) : turned(i, j) * (sum > least ? 1 / sum : undefined);
      }
    }
    return times(vectors_, turned, adjoint_of(vectors_));
  }

  MatrixX<P> vectors_;
  Eigen::VectorXd values_;
  bool is_skew_;
};

/// Its inputs are the lower triangle of `A`. Its outputs are `X`, where `X X` is `A` or its
/// inverse.
template <class P>
struct MatrixRoot {
  template <class S>
  void push(Solved<S> at, std::span<const S> dx, std::span<S> dy) const {
    using Z = Like<P, S>;
    const MatrixX<Z> root = PartReader(at.y).template matrix<Z>(n, n);
    PartWriter(dy.begin()) << equation.solve(root, of_square(root, unpacked_lower<Z>(dx, n)));
  }

  template <class S>
  void pull(Solved<S> at, std::span<const S> dy, const std::vector<bool>& /*used*/,
            std::span<S> dx) const {
    using Z = Like<P, S>;
    const MatrixX<Z> root = PartReader(at.y).template matrix<Z>(n, n);
    const MatrixX<Z> adjoint = PartReader(dy).template matrix<Z>(n, n);
    write_lower_adjoint(of_square(root, equation.solve(root, adjoint)), dx);
  }

  /// The change of `X X` for one of `A`. The map is its own adjoint.
  template <class Z>
  MatrixX<Z> of_square(const MatrixX<Z>& root, const MatrixX<Z>& change) const {
    if (!is_inverse) return change;
    const MatrixX<Z> inverse = times(root, root);
    return -times(inverse, change, inverse);
  }

  std::size_t heap_bytes() const { return equation.heap_bytes(); }

  static constexpr auto name = "matrix root";
  static constexpr bool has_ties = false, reads_outputs = true;
  Sylvester<P> equation;
  Index n;
  bool is_inverse;
};

/// Its inputs are `H`. Its outputs are the rotation `R` that makes `P = R^T H` symmetric.
///
/// With `dR = R Z` for a skew `Z`, that gives `P Z + Z P = R^T dH - dH^T R`.
struct NearestRotation {
  template <class S>
  void push(Solved<S> at, std::span<const S> dx, std::span<S> dy) const {
    const MatrixX<S> rotation = PartReader(at.y).template matrix<S>(n, n);
    const MatrixX<S> stretch =
        times(adjoint_of(rotation), PartReader(at.x).template matrix<S>(n, n));
    const MatrixX<S> turned = times(adjoint_of(rotation), PartReader(dx).template matrix<S>(n, n));
    PartWriter(dy.begin()) << times(rotation,
                                    equation.solve<S>(stretch, turned - adjoint_of(turned)));
  }

  // The map is its own adjoint.
  template <class S>
  void pull(Solved<S> at, std::span<const S> dy, const std::vector<bool>& /*used*/,
            std::span<S> dx) const {
    push(at, dy, dx);
  }

  std::size_t heap_bytes() const { return equation.heap_bytes(); }

  static constexpr auto name = "nearest rotation";
  static constexpr bool has_ties = false, reads_outputs = true;
  Sylvester<double> equation;
  Index n;
};

}  // namespace leangrad::detail::solvers
/// @endcond
