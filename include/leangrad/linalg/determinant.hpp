/// @file
/// Inverses and determinants of batches of square matrices.
#pragma once

#include "leangrad/linalg/factor.hpp"

namespace leangrad {

/// A determinant, as `sign * exp(logabsdet)`.
struct SignedLogDet {
  Tensor sign;       ///< -1, 0 or 1.
  Tensor logabsdet;  ///< The logarithm of its size.
};

/// The inverse. It fails as solve() does, which is faster and more accurate than multiplying by it.
Tensor inv(const Tensor& a);

/// The same with a status for each member, in place of LinalgError.
Checked inv_ex(const Tensor& a);

/// The determinant. Its derivatives of every order are right at and near singular matrices too, and
/// where the determinant itself over- or underflows.
Tensor det(const Tensor& a);

/// The determinant, in a form that never overflows. A matrix that lu_factor() refuses as singular
/// has the sign 0 and the logarithm -inf, and its gradient is not finite.
SignedLogDet slogdet(const Tensor& a);

/// The logarithm of the determinant, which is NaN where that is negative.
Tensor logdet(const Tensor& a);

}  // namespace leangrad
