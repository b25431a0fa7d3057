/// @file
/// The singular value decomposition, and what is computed from it.
///
/// A matrix lies in the last two axes, and may be tall or wide. One that is repeated by expand() is
/// factored once. Integers become f64. A matrix that is not finite gives NaN.
///
/// Singular vectors have no derivative where their values are equal, but polar() and pinv() do. So
/// call those, and do not build them from svd():
/// @code
/// const lg::Tensor a = lg::tensor({{1.0, 1.0}, {2.0, 2.0}, {3.0, 3.0}});
/// const auto [u, s, vh] = lg::svd(a, {.full_matrices = false});
/// lg::Tensor x = lg::matmul(lg::pinv(a), lg::tensor({2.0, 4.0, 6.0}));  // 1, 1
/// @endcode
#pragma once

#include <optional>

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// How much svd() gives.
struct SvdOptions {
  bool full_matrices = true;  ///< Whether both sets of vectors are completed to square matrices.
};

/// `A = U diag(S) Vh`, for `A` of `[..., m, n]`, in the first `k = min(m, n)` vectors of each set.
struct SvdFactors {
  Tensor U;   ///< `[..., m, m]`, or `[..., m, k]` if reduced, with orthonormal columns.
  Tensor S;   ///< `[..., k]`, descending and not negative.
  Tensor Vh;  ///< `[..., n, n]`, or `[..., k, n]` if reduced, with orthonormal rows.
};

/// Which side polar() puts the symmetric factor on.
struct PolarOptions {
  bool left = false;  ///< Whether `A = P U`, or else `A = U P`.
};

/// `A = U P` or `A = P U`, for `A` of `[..., m, n]`.
struct PolarFactors {
  Tensor u;  ///< `[..., m, n]`, with orthonormal columns, or rows if it is wide.
  Tensor p;  ///< Positive semidefinite: `[..., n, n]` on the right, or `[..., m, m]` on the left.
};

/// Which singular values pinv() takes for zero: those up to `max(atol, rtol * largest)`.
struct PinvOptions {
  double atol = 0;  ///< The absolute bound.
  /// The relative one. By default it is `max(m, n)` times the dtype's epsilon, or 0 if `atol > 0`.
  std::optional<double> rtol = std::nullopt;
  bool hermitian = false;  ///< Whether `A` is symmetric, and only its lower triangle is read.
};

/// Functions that argument-dependent lookup does not find, as programs have their own of these
/// names. Spell them `lg::svd` and so on.
namespace without_adl {

/// The singular value decomposition. Of the two vectors of a singular value, the shorter has a
/// positive largest entry; for a square matrix that is the row of `Vh`.
///
/// Where singular values are equal, the gradient is exact if the loss uses only those values, or
/// only their vectors in a way that does not depend on the basis, or neither. Otherwise it is NaN.
/// The vectors that `full_matrices` adds count as those of equal values.
/// @param a Of shape `[..., m, n]`.
/// @param options `{.full_matrices = false}` gives the reduced form, which for a long matrix is far
///   smaller.
/// @throws ShapeError If the rank of the tensor is below 2.
SvdFactors svd(const Tensor& a, const SvdOptions& options = {});

/// The singular values from svd(), descending, in the shape `[..., min(m, n)]`. It costs as much as
/// the reduced svd().
/// @throws ShapeError If the rank of the tensor is below 2.
Tensor svdvals(const Tensor& a);

/// The polar decomposition, whose `u` is the nearest matrix with orthonormal columns or rows.
///
/// It has derivatives of every order, whatever singular values are equal. A matrix within rounding
/// of a lower rank has none, and its gradient is NaN.
/// @param a Of shape `[..., m, n]`.
/// @param options `{.left = true}` gives `A = P U`.
/// @throws ShapeError If the rank of the tensor is below 2.
PolarFactors polar(const Tensor& a, const PolarOptions& options = {});

/// The Moore-Penrose pseudoinverse, of shape `[..., n, m]`.
///
/// It has derivatives of every order and at any rank. They are those of the function as computed,
/// which keeps the same number of singular values under a small enough change.
/// @param a Of shape `[..., m, n]`.
/// @param options The singular values to drop.
/// @throws DomainError If a bound is negative or NaN.
/// @throws ShapeError If the rank of the tensor is below 2, or a `hermitian` one is not square.
Tensor pinv(const Tensor& a, const PinvOptions& options = {});

}  // namespace without_adl
using namespace without_adl;

}  // namespace leangrad
