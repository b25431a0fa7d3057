#pragma once

#include "kernel/ir/function.hpp"

namespace leangrad::detail::fn {

/// a - b, but zero where they are the same infinity.
extern const Function excess;

}  // namespace leangrad::detail::fn
