#pragma once

#include "kernel/primitive.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// The products of untracked matrices `a` and `b`, which have one dtype and one batch shape.
/// `shape` has their rank; the products are summed over the batch axes on which it has size 1.
Tensor multiply_matrices(const Tensor& a, const Tensor& b, const Shape& shape, Zeros zeros);

/// The same into a contiguous array, for operands that are not empty and may have batch axes of 1.
void multiply_into(const Tensor& a, const Tensor& b, const Tensor& out, Zeros zeros);

/// The differentiable products of `a` and `b`, summed to a shape that broadcasts to theirs.
/// Along an axis on which the operands only repeat, the result is an expansion.
Tensor product_to(Tensor a, Tensor b, const Shape& shape, Zeros zeros);

/// As without_repeats(), but broadcast columns are cut to one as well.
Tensor without_repeated_columns(const Tensor& x);

}  // namespace leangrad::detail
