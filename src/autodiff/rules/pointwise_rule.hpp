// The one rule behind every pointwise operation.
#pragma once

#include <span>

#include "kernel/evaluate.hpp"
#include "leangrad/autodiff/rule.hpp"

namespace leangrad::detail {

/// As evaluate(), and each tape that tracks an input gets an entry that saves the least it can.
void evaluate_on_tapes(const Call& call, std::span<Tensor> outputs);

/// Whether it is the pullback of such an entry, which rebuilds only the formulas that it must.
bool is_pointwise_pullback(Invoke invoke);

}  // namespace leangrad::detail
