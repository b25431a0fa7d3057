#pragma once

#include <span>

#include "leangrad/core/operand.hpp"
#include "leangrad/kernel/expr.hpp"
#include "ops/reductions/reduction.hpp"

namespace leangrad::detail {

/// `distances`, which are `sqrt(sum((x - centre)^2) / divisor)` in the shape `over.kept` and have
/// zero derivatives where they are zero. Through the result, a function of them that is smooth
/// there, such as their square, gets its second derivatives. Higher ones are right or NaN. At first
/// order this is free.
Tensor with_curvature_at_zero(const Tensor& distances, const Tensor& x, const Operand& centre,
                              const Reduction& over, double divisor);

/// `function`, which is abs or hypot, of the `sides`, with its curvature at zero likewise.
Tensor pointwise_length(const Function& function, std::span<Argument> sides);

}  // namespace leangrad::detail
