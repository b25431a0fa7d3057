/// @file
/// The matrix product.
#pragma once

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// The matrix product over the last two axes, as in NumPy.
///
/// Batch axes broadcast, and are never materialised, forward or backward. Each operand is saved
/// only if the other needs a gradient.
/// @param a Of shape `[..., m, k]`, or a vector `[k]`, which counts as a row.
/// @param b Of shape `[..., k, n]`, or a vector `[k]`, which counts as a column.
/// @return `[..., m, n]` in the wider dtype, without the axis that a vector lacks.
/// @throws ShapeError If either has rank 0, the sizes `k` differ, or the batches do not broadcast.
/// @throws TypeError If neither is floating-point.
Tensor matmul(const Tensor& a, const Tensor& b);

/// matmul() in which each term is a mul0(): zero times an infinity or NaN is zero.
///
/// Use it in a pullback, so that a row whose cotangent is zero cannot spoil the gradient. It costs
/// one more look at the result, unless that has a NaN.
Tensor matmul0(const Tensor& a, const Tensor& b);

}  // namespace leangrad
