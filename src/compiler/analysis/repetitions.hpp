// Finds the steps that a plain loop has recorded.
#pragma once

#include <cstddef>
#include <vector>

#include "compiler/script/script.hpp"

namespace leangrad::detail {

/// Some steps, again and again. From one time to the next each operand may be another number, or
/// move on by a fixed count of buffers and of elements.
struct Repetition {
  std::size_t begin, period, times;

  std::size_t end() const { return begin + period * times; }
};

/// Those of small steps that are long enough to be worth a loop, in order.
std::vector<Repetition> repetitions_in(const Script& script);

}  // namespace leangrad::detail
