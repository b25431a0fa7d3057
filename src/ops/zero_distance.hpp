#pragma once

#include "leangrad/core/operand.hpp"
#include "ops/reduction.hpp"

namespace leangrad::detail {

/// `distances`, which are `sqrt(sum((x - centre)^2) / divisor)` in the shape `over.kept` and have
/// zero derivatives where they are zero. Through the result, a function of them that is smooth
/// there, such as their square, gets its second and third derivatives. At first order this is free.
Tensor with_curvature_at_zero(const Tensor& distances, const Tensor& x, const Operand& centre,
                              const Reduction& over, double divisor);

}  // namespace leangrad::detail
