// Decides how each buffer of one member's script is held when the script runs for a whole batch.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/script/script.hpp"

namespace leangrad::detail {

enum class BatchForm : std::uint8_t {
  shared,   // It is the same for all members, and held once.
  summed,   // Only its sum over the members is needed, as for the gradient of what they share.
  stacked,  // It is held for each member.
};

struct Batching {
  std::vector<BatchForm> forms;  // Of each buffer.
  // Of each step: whether it is linear, and so runs once, on the sums of its reads.
  std::vector<bool> runs_on_sums;
  std::vector<Batching> bodies =
      {};  // Two for each sequence, in their order: its body and its rest.
};

/// An argument's `constant` is Symbol::members. `is_summed` says of each result if its sum will do.
Batching plan_batching(const Script& script, const std::vector<bool>& is_summed);

/// The position among the last axes of the first read at which the map sums, or else npos.
inline std::size_t summed_axis_of(const AxisMap& map) {
  if (map.writes.empty()) return std::string::npos;
  return map.reads[0].find_first_not_of(map.writes[0] + '*');
}

inline AxisMap axes_of(const Step& step) {
  return axes_of(step.primitive, (step.reads.empty() ? step.writes : step.reads)[0].shape.rank());
}

}  // namespace leangrad::detail
