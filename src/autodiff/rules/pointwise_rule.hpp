// The one rule behind every pointwise operation.
#pragma once

#include <span>

#include "kernel/evaluate.hpp"

namespace leangrad::detail {

/// As evaluate(), and each tape that tracks an input gets an entry that saves the least it can.
void evaluate_on_tapes(const Call& call, std::span<Tensor> outputs);

}  // namespace leangrad::detail
