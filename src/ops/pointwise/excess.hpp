#pragma once

#include "kernel/ir/function.hpp"

namespace leangrad::detail::fn {

/// a - b, but zero where they are the same infinity.
extern const Function excess;

/// e^a for a <= 0, which needs no care for overflow.
extern const Function weight;

}  // namespace leangrad::detail::fn
