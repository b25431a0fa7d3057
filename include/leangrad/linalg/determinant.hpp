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

/// The determinant. Its first three derivatives are right at singular matrices too. Near one,
/// the second and third lose digits. All are lost if the determinant over- or underflows.
Tensor det(const Tensor& a);

/// The determinant, in a form that never overflows.
SignedLogDet slogdet(const Tensor& a);

/// The logarithm of the determinant, which is NaN where that is negative.
Tensor logdet(const Tensor& a);

}  // namespace leangrad
