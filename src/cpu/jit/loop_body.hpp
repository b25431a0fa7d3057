// A run as vector instructions in SSA form, in which a condition is a mask and not a number.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cpu/pointwise/runs.hpp"
#include "leangrad/core/dtype.hpp"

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

struct VectorOp {
  enum class Kind : std::uint8_t {
    // The immediate is a pattern of bits, which repeats across the vector.
    constant,
    // The immediate is the position of a read.
    broadcast,
    load,
    load_mask,
    // The immediate is the position of a step.
    store,
    accumulate,
    count,  // Accumulates 1 where the mask is set.
    // Only in straight-line code, where every immediate of a load or a store is a packed Address.
    store_mask,
    call,  // The immediate is a packed KernelRequest. It is skipped unless the mask a is set.
    low_bits_as_exponent,  // Shifts them left by 52.

    add,
    sub,
    mul,
    div,
    sqrt,
    mul_add,  // These two round once, so they serve only the library's own formulas.
    mul_sub,
    min,
    max,
    floor,
    ceil,
    round,
    bit_and,
    bit_and_not,  // ~a & b
    bit_or,
    bit_xor,
    equal,
    not_equal,  // True for NaN.
    less,
    less_equal,
    unordered,
    blend,  // a ? b : c
  };
  static constexpr int none = -1;

  Kind kind;
  std::array<int, 3> operands = {none, none, none};
  std::uint64_t immediate = 0;
  bool is_invariant = false;

  bool is_effect() const { return kind >= Kind::store && kind <= Kind::call; }
  bool is_total() const { return kind == Kind::accumulate || kind == Kind::count; }
  bool operator==(const VectorOp&) const = default;
};

using LoopBody = std::vector<VectorOp>;

/// Gives the same bits as the kernels would for every element, and has no dead instruction.
LoopBody loop_body(const Code& code, const StepRun& run, const LoopForm& form);

}  // namespace leangrad::detail
