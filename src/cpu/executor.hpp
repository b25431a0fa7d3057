#pragma once

#include "kernel/backend.hpp"

namespace leangrad::detail {

/// Runs a pointwise program in blocks that fit the L1 cache. See Backend::pointwise.
bool execute(const Launch& launch);

}  // namespace leangrad::detail
