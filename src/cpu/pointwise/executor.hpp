// Runs a program one cache-sized block at a time.
#pragma once

#include "cpu/pointwise/code.hpp"
#include "kernel/backend.hpp"

namespace leangrad::detail {

/// Runs any launch, and says whether its checks passed.
bool execute_in_tiles(const Launch& launch, const Code& plain);

/// The storage that it holds meanwhile.
std::size_t workspace_in_tiles(const Launch& launch, const Code& plain);

}  // namespace leangrad::detail
