/// @file
/// Factorisations of batches of matrices, which lie in the last two axes.
/// An expanded matrix is factored once. Integers become f64.
///
/// A Cholesky or LU pivot fails if it is no larger than its own rounding, which includes what the
/// earlier steps passed on to it.
#pragma once

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// Which triangle a function reads or gives.
struct TriangleOptions {
  bool upper = false;  ///< Whether it is the upper one.
};

/// What an `_ex` form gives. A member that failed is NaN, and has gradient zero.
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

/// The lower `L` with `A = L L^T`, or its transpose. It reads that triangle of `a` alone, and its
/// gradient is symmetric. A pivot that fails, or is negative or not finite, throws LinalgError.
Tensor cholesky(const Tensor& a, const TriangleOptions& options = {});

/// The same with a status for each member, in place of LinalgError.
Checked cholesky_ex(const Tensor& a, const TriangleOptions& options = {});

/// Factors square matrices with partial pivoting. A pivot that fails throws LinalgError.
LuFactors lu_factor(const Tensor& a);

/// The same with a status for each member, in place of LinalgError.
CheckedLuFactors lu_factor_ex(const Tensor& a);

/// The reduced QR factorisation. From a column that is within rounding of the span of the earlier
/// ones, the factors have no derivative, and a gradient that uses them is NaN.
QrFactors qr(const Tensor& a);

/// The eigensystem of symmetric matrices. It reads one triangle, and its gradient is symmetric.
/// Eigenvalues that are equal within rounding have first derivatives, but their vectors have none:
/// a derivative that uses those vectors is NaN, as a second derivative of the values does. So is a
/// gradient that has lost its digits to a small gap.
Eigensystem eigh(const Tensor& a, const TriangleOptions& options = {});

/// The eigenvalues from eigh().
Tensor eigvalsh(const Tensor& a, const TriangleOptions& options = {});

}  // namespace leangrad
