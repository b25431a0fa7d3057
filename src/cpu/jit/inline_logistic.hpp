// The steps of softplus and sigmoid as instructions of straight-line code. A chain of them, as in
// the forward pass of a hidden Markov model, waits for each result, so a call would double its
// time.
#pragma once

#include <cstdint>

#include "cpu/jit/body_builder.hpp"

namespace leangrad::detail {

/// In f64, by the formulas of isa/logistic.hpp, but in another order. So the last bit may differ.
int inline_logistic(BodyBuilder& build, Opcode opcode, int a, int b);

}  // namespace leangrad::detail
