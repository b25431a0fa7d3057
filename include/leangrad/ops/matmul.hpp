/// @file
/// The matrix product.
#pragma once

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// The matrix product over the last two axes of floating-point tensors, as in NumPy.
///
/// A vector is a row on the left and a column on the right, and its added axis is then dropped.
/// Batch axes broadcast, and are never materialised, forward or backward.
Tensor matmul(const Tensor& a, const Tensor& b);

/// matmul() in which each term is a mul0(): zero times an infinity or NaN is zero.
///
/// Use it in a pullback, so that a row whose cotangent is zero cannot spoil the gradient. It costs
/// one more look at the result, unless that has a NaN.
Tensor matmul0(const Tensor& a, const Tensor& b);

}  // namespace leangrad
