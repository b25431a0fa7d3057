#pragma once

#include "leangrad/core/operand.hpp"
#include "ops/reductions/reduction.hpp"

namespace leangrad::detail {

/// The p-norms of `x - centre`, which is never stored. `centre` broadcasts to the real `x`.
Tensor distance(const Tensor& x, const Operand& centre, const Reduction& over, double p);

}  // namespace leangrad::detail
