/// @file
/// Factorisations of matrices.
///
/// A matrix lies in the last two axes, and the leading axes are a batch. One that is repeated by
/// expand() is factored once. Integers become f64. The tape keeps the factors.
///
/// A Cholesky or LU pivot fails if it is no larger than the rounding error that it has accumulated.
/// So a singular matrix is refused even if rounding leaves its pivot above zero, while one that is
/// merely ill conditioned passes. The `_ex` forms report a failure in place of throwing:
/// @code
/// const lg::Tensor batch = lg::stack({lg::eye(2), -lg::eye(2)});
/// const auto [factors, info] = lg::cholesky_ex(batch);  // info is 0, 1
/// @endcode
#pragma once

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// Which triangle a function reads or gives.
struct TriangleOptions {
  bool upper = false;  ///< Whether it is the upper one.
};

/// What an `_ex` form gives. For a matrix that failed, the result is NaN and the gradient is zero.
struct Checked {
  Tensor result;  ///< What the plain form gives.
  Tensor info;    ///< For each matrix, 0, or else one more than the index of its first bad pivot.
};

/// `A[permutation] = L U`, where the diagonal of `L` is ones.
struct LuFactors {
  Tensor lu;           ///< `U`, and below it the rest of `L`.
  Tensor permutation;  ///< For each row of `L U`, which row of `A` it is, in i64.
};

/// What lu_factor_ex() gives.
struct CheckedLuFactors {
  Tensor lu;           ///< As in LuFactors. A member that failed is NaN, and has gradient zero.
  Tensor permutation;  ///< As in LuFactors.
  Tensor info;         ///< As in Checked.
};

/// `A = Q R`, for `A` of `[..., m, n]` and `k = min(m, n)`.
struct QrFactors {
  Tensor q;  ///< `[..., m, k]`, with orthonormal columns.
  Tensor r;  ///< `[..., k, n]`, upper triangular, with no negative diagonal entry.
};

/// `A = V diag(w) V^T`.
struct Eigensystem {
  Tensor eigenvalues;   ///< `w`, ascending.
  Tensor eigenvectors;  ///< The columns of `V`. The largest entry of each is positive.
};

/// The Cholesky factor: the lower triangular `L` with `A = L L^T`. The gradient for `a` is
/// symmetric.
/// @param a Positive definite matrices, `[..., n, n]`. Only the lower triangle is read.
/// @param options With `{.upper = true}` it reads the upper triangle, and gives `L^T`.
/// @throws LinalgError If a matrix is not positive definite to within rounding, or is not finite.
///   The message gives its batch index and the pivot.
/// @throws ShapeError If the matrices are not square.
Tensor cholesky(const Tensor& a, const TriangleOptions& options = {});

/// cholesky() with a status for each matrix, in place of LinalgError.
Checked cholesky_ex(const Tensor& a, const TriangleOptions& options = {});

/// The LU factorisation of `[..., n, n]` with partial pivoting, for lu_solve() to use many times.
/// @throws LinalgError If a matrix is singular to within rounding.
/// @throws ShapeError If the matrices are not square.
LuFactors lu_factor(const Tensor& a);

/// lu_factor() with a status for each matrix, in place of LinalgError.
CheckedLuFactors lu_factor_ex(const Tensor& a);

/// The reduced QR factorisation of `[..., m, n]`, which may be tall or wide.
///
/// A matrix of lower rank is no error. But from the first column that is within rounding of the
/// span of the earlier ones, the factors have no derivative, and a gradient that uses them is NaN.
/// @throws ShapeError If the rank of the tensor is below 2.
QrFactors qr(const Tensor& a);

/// The eigenvalues and eigenvectors of symmetric matrices. The gradient for `a` is symmetric.
///
/// Where eigenvalues are equal within rounding, the gradient is exact if the loss uses only those
/// values, or only their vectors in a way that does not depend on the basis, or neither. Otherwise
/// it is NaN, as is one that has lost its digits to a small gap. For a function of the matrix, use
/// matrix_function().
/// @param a Of shape `[..., n, n]`. Only the lower triangle is read, and symmetry is not checked.
/// @param options With `{.upper = true}` it reads the upper triangle.
/// @throws ShapeError If the matrices are not square.
Eigensystem eigh(const Tensor& a, const TriangleOptions& options = {});

/// The eigenvalues from eigh(), ascending, in the shape `[..., n]`. It costs as much as eigh().
Tensor eigvalsh(const Tensor& a, const TriangleOptions& options = {});

}  // namespace leangrad
