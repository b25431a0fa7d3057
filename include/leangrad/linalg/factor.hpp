/// @file
/// Factorisations of batches of matrices, which lie in the last two axes.
/// An expanded matrix is factored once. Integers become f64.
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
  LuFactors factors;  ///< Those of a singular member are NaN, and have gradient zero.
  Tensor info;        ///< As in Checked.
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
/// gradient is symmetric. A member that is not positive definite throws LinalgError.
Tensor cholesky(const Tensor& a, const TriangleOptions& options = {});

/// The same with a status for each member, in place of LinalgError.
Checked cholesky_ex(const Tensor& a, const TriangleOptions& options = {});

/// Factors square matrices with partial pivoting. A member throws LinalgError if a pivot is zero,
/// or is no larger than the rounding of the terms that cancelled in it.
LuFactors lu_factor(const Tensor& a);

/// The same with a status for each member, in place of LinalgError.
CheckedLuFactors lu_factor_ex(const Tensor& a);

/// The reduced QR factorisation. Its gradient needs the first `k` columns to be independent.
QrFactors qr(const Tensor& a);

/// The eigensystem of symmetric matrices. It reads one triangle, and its gradient is symmetric.
/// At a repeated eigenvalue, only first derivatives of the eigenvalues exist.
Eigensystem eigh(const Tensor& a, const TriangleOptions& options = {});

}  // namespace leangrad
