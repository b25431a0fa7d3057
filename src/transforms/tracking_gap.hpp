// Tracking may change how a function rounds, but not what it computes.
#pragma once

#include "transforms/replay.hpp"

namespace leangrad::detail {

/// Throws TapeError if the results of a `tracked` run on `frame` are further from those of a
/// `plain` one than rounding can take them, as where the function branches on requires_grad().
void require_only_rounding(const char* name, const Replay& replay, const Frame& frame,
                           const Tensors& plain, const Tensors& tracked);

}  // namespace leangrad::detail
