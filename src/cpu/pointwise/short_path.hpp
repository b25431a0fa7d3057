// Runs a small launch with no planning and no allocation.
#pragma once

#include "cpu/pointwise/code.hpp"
#include "kernel/backend.hpp"

namespace leangrad::detail {

enum class Verdict : std::uint8_t { not_run, passed, failed };

/// It applies if the launch fits one block, and each operand has the computed dtype and is either
/// contiguous over the whole space or a single element.
Verdict try_short_path(const Launch& launch, const Code& code);

}  // namespace leangrad::detail
