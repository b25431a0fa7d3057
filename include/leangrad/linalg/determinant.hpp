/// @file
/// Inverses and determinants of square matrices.
///
/// Each takes `[..., n, n]`, where the leading axes are a batch, and throws ShapeError for any
/// other shape. Integers become f64. All go through an LU factorisation, and the tape keeps one
/// matrix.
#pragma once

#include "leangrad/linalg/factor.hpp"

namespace leangrad {

/// A determinant, as `sign * exp(logabsdet)`.
struct SignedLogDet {
  Tensor sign;       ///< -1, 0 or 1.
  Tensor logabsdet;  ///< The logarithm of its absolute value.
};

/// The inverse of each matrix of `[..., n, n]`. To apply it, solve() is faster and more accurate.
/// @throws LinalgError If one is singular to within rounding.
Tensor inv(const Tensor& a);

/// inv() with a status for each matrix, in place of LinalgError.
Checked inv_ex(const Tensor& a);

/// The determinant of each matrix of `[..., n, n]`, in the shape `[...]`.
///
/// A singular matrix is no error. The derivatives of every order are right at and near one, and
/// where the determinant itself overflows or underflows.
Tensor det(const Tensor& a);

/// The determinant of each matrix as a sign and a logarithm, which do not overflow.
///
/// A matrix that lu_factor() refuses as singular has the sign 0 and the logarithm `-inf`, and its
/// gradient is not finite.
SignedLogDet slogdet(const Tensor& a);

/// The logarithm of the determinant, from slogdet(). It is NaN where the determinant is negative,
/// and `-inf` for a singular matrix.
Tensor logdet(const Tensor& a);

}  // namespace leangrad
