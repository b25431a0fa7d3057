// What the transforms that replay a call share.
#pragma once

#include <vector>

#include "autodiff/rules/rerun.hpp"
#include "compiler/script/forward.hpp"
#include "leangrad/transforms/replay.hpp"

namespace leangrad::detail {

inline std::vector<Generator> copies_of(std::span<Generator* const> generators) {
  std::vector<Generator> copies;
  copies.reserve(generators.size());
  for (const Generator* generator : generators) copies.push_back(*generator);
  return copies;
}

/// Makes the callers' generators go on from where the copies are.
inline void catch_up(std::span<Generator* const> generators, const std::vector<Generator>& copies) {
  for (std::size_t i = 0; i < generators.size(); ++i) *generators[i] = copies[i];
}

/// The results of one run, on a frame of its own.
inline Tensors run_on(const Replay& replay, Frame frame) { return replay.run(frame); }

}  // namespace leangrad::detail
