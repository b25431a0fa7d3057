// Register allocation for a body with nested blocks.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cpu/jit/machine_op.hpp"

namespace leangrad::detail {

/// The instructions of a body in the order in which they run, with the moves between them.
struct Allocation {
  static constexpr std::int8_t in_memory = -1;

  struct Step {
    enum class Action : std::uint8_t { compute, spill, reload, store_variable, load_variable };

    int value;  // Or the variable that is moved.
    Action action;
    std::int8_t held_in;                       // The register of the value.
    std::array<std::int8_t, 3> operands = {};  // One of the last two may be in memory.
    std::int8_t variable_in = in_memory;
  };

  std::vector<Step> steps;
  std::vector<int> slot_of;  // Where a value lies in memory. Each variable has its own number.
  int slots = 0;
};

/// When a register is needed, the value whose next use is furthest off gives its up, which is
/// Belady's rule. Between blocks every value is in memory, and a call overwrites every register.
/// What an innermost loop leaves over goes to its variables, and then to its invariant values.
Allocation allocate_registers(const MachineBody& body, int registers);

}  // namespace leangrad::detail
