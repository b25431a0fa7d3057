// Register allocation for a loop body.
#pragma once

#include <vector>

#include "cpu/jit/loop_body.hpp"

namespace leangrad::detail {

/// Where the value of each instruction lives. That of a total is its running sum.
struct Homes {
  struct Home {
    bool is_register;
    int index;  // Of the register, or of the slot on the stack.
  };
  std::vector<Home> of;
  int stack_slots = 0;
};

/// Varying values get registers first, then sums, then invariant values.
Homes assign_homes(const LoopBody& body, int registers);

}  // namespace leangrad::detail
