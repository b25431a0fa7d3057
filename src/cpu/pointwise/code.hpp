// A pointwise program in the form that the block executor runs.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernel/program.hpp"

namespace leangrad::detail {

/// A set of arms of selects. Bit 2i stands for where condition i holds, and 2i + 1 for the rest.
using Arms = std::uint64_t;

/// One kernel call on a block. Slots are the inputs, then the constants, then the registers.
struct KernelCall {
  static constexpr std::int32_t no_output = -1;
  static constexpr int no_condition = -1;

  Opcode opcode;
  bool is_read_later;
  std::array<std::int32_t, max_arity> from;  // A missing operand repeats the first.
  std::int32_t to;
  std::int32_t output;           // The one after the program's last counts failed checks.
  Arms within = 0;               // Its value is used only where all of these are taken.
  int condition = no_condition;  // Which of those conditions it selects by.
};

struct Code {
  std::vector<KernelCall> steps;
  std::vector<Scalar> constants;
  std::vector<std::int32_t> conditions;  // The slot of each condition that Arms refers to.
  std::size_t inputs = 0;
  std::size_t outputs = 0;  // Without the count of failed checks.
  std::size_t registers = 0;
  bool has_lookup = false;  // It reads on from the address of an input.

  std::size_t first_register() const { return inputs + constants.size(); }
};

enum class StepOrder : std::uint8_t {
  by_output,     // Few values are live at once, so they stay in cache.
  fusable_last,  // Few steps stand between the fusable ones.
};

/// Combines instructions and gives each value a register that is reused after its last read.
Code lower(const Graph& source, StepOrder order);

inline const Code& code_of(const Program& program) {
  return program.derived<Code>({}, [&] { return lower(program.graph(), StepOrder::by_output); });
}

}  // namespace leangrad::detail
