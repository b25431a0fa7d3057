// Machine code for one run, which keeps the values between its steps in registers.
#pragma once

#include <array>
#include <cstddef>

#include "cpu/jit/executable.hpp"
#include "cpu/jit/loop_body.hpp"

namespace leangrad::detail {

/// Where a loop finds each read, and puts the block or the total of each step that has one.
struct LoopOperands {
  std::array<const void*, StepRun::most_reads> reads;
  std::array<void*, StepRun::most_steps> blocks;
  std::array<void*, StepRun::most_steps> totals;
  const void* ahead;  // As in a Pass.
};

class GeneratedLoop {
 public:
  /// Bytes are read in whole vectors, so the caller must give a multiple of this many.
  static constexpr std::size_t most_lanes = 8;

  GeneratedLoop(const MachineBody& body, DType dtype);

  void operator()(const LoopOperands& operands, std::size_t n) const {
    code_.function_at<void(const LoopOperands*, std::size_t)>(0)(&operands, n);
  }

 private:
  Executable code_;
};

/// The loop for a run of `runs_of(program)`, made on first use. Null if the system refuses the
/// memory.
const GeneratedLoop* loop_of(const Program& program, std::size_t run, const LoopForm& form);

}  // namespace leangrad::detail
