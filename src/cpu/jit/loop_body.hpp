// Lowers a run of steps to the body of a loop.
#pragma once

#include <cstdint>

#include "cpu/jit/machine_op.hpp"
#include "cpu/pointwise/runs.hpp"

namespace leangrad::detail {

/// What a run's loop depends on besides its steps.
struct LoopForm {
  DType dtype;
  StepRun::Reads uniform = {};       // One element stands for the block.
  StepRun::Reads bytes = {};         // Booleans as tensors store them.
  StepRun::Steps summed = {};        // The block adds to one total. Any other output is stored.
  bool has_ordinary_factors = true;  // Every uniform factor is finite and not zero.
  std::uint8_t untaken = 0;          // As Arms, for the conditions of the run.

  bool operator==(const LoopForm&) const = default;
};

/// Gives the same bits as the kernels would for every element, and has no dead instruction.
MachineBody loop_body(const Code& code, const StepRun& run, const LoopForm& form);

}  // namespace leangrad::detail
