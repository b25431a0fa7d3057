// Register allocation, for a loop and for straight-line code.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "cpu/jit/machine_op.hpp"

namespace leangrad::detail {

/// The instructions of a body in the order in which they run, with the moves between them.
struct Allocation {
  static constexpr std::int8_t in_memory = -1;

  struct Step {
    enum class Action : std::uint8_t { compute, spill, reload };

    int value;
    Action action;
    std::int8_t held_in;  // The register of the value. Only a total may be in memory.
    std::array<std::int8_t, 3> operands = {};  // Likewise. Only the second may be in memory.
  };

  std::vector<Step> steps;
  std::size_t loop_start = 0;  // The steps before it compute a loop's invariant values.
  std::vector<int> slot_of;    // Where a value lies in memory, unless it is a constant.
  int slots = 0;
};

enum class BodyShape : std::uint8_t { straight_line, loop };

/// When a register is needed, the value whose next use is furthest off gives its up, which is
/// Belady's rule. The registers that a loop's varying values leave over go to its totals, and then
/// to its invariant values, for the whole loop. A call overwrites every register.
Allocation allocate_registers(const MachineBody& body, BodyShape shape, int registers);

}  // namespace leangrad::detail
