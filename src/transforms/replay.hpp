// Runs a replayed call forward, and backward on a tape of its own.
#pragma once

#include <functional>
#include <vector>

#include "compiler/script/forward.hpp"
#include "leangrad/transforms/replay.hpp"

namespace leangrad::detail {

std::vector<Generator> copies_of(const std::vector<Generator*>& generators);

/// Makes the callers' generators go on from where the copies are.
void catch_up(const std::vector<Generator*>& generators, const std::vector<Generator>& copies);

/// The results, with the `needed` inputs on a tape that is then dropped.
Tensors run_tracked(const Replay& replay, const std::vector<bool>& needed, Frame frame);

/// One backward pass through a call.
struct Reversal {
  const char* name;
  const Replay& replay;
  const std::vector<bool>& needed;  // For each input.
  std::function<void(const Tensors& results)> inspect = nullptr;

  /// The gradient of each needed input, added to its entry in `totals`, which may be undefined.
  Tensors operator()(Frame frame, Tensors cotangents, Tensors totals) const;
};

}  // namespace leangrad::detail
