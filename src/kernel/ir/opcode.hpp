// The opcodes of the pointwise IR and their properties, as opcode_table.hpp lists them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernel/ir/opcode_table.hpp"

namespace leangrad::detail {

enum class Opcode : std::uint8_t {
#define LEANGRAD_NAME(name, ...) name,
  LEANGRAD_OPCODES(LEANGRAD_NAME)
#undef LEANGRAD_NAME
};

/// Opcodes that are computed alike.
enum class OpcodeFamily : std::uint8_t {
  structural,
  arithmetic,
  logistic,
  elementary,
  transcendental,
  error_function,
  gamma_function,
  portable,
};

struct OpcodeInfo {
  enum class Cost : std::uint8_t { cheap, costly };

  Opcode opcode;
  const char* name;
  int arity;
  Cost cost;
  OpcodeFamily family;
};

inline constexpr std::array all_opcodes = {
#define LEANGRAD_INFO(name, arity, cost, family, ...) \
  OpcodeInfo{Opcode::name, #name, arity, OpcodeInfo::Cost::cost, OpcodeFamily::family},
    LEANGRAD_OPCODES(LEANGRAD_INFO)
#undef LEANGRAD_INFO
};

inline constexpr std::size_t opcode_count = all_opcodes.size();

constexpr const OpcodeInfo& info_of(Opcode opcode) {
  return all_opcodes[static_cast<std::size_t>(opcode)];
}

/// Whether it costs several times a multiplication.
constexpr bool is_costly(Opcode opcode) { return info_of(opcode).cost == OpcodeInfo::Cost::costly; }

/// Whether it is a few machine instructions.
constexpr bool is_arithmetic(Opcode opcode) {
  return info_of(opcode).family == OpcodeFamily::arithmetic;
}

/// Whether it is an exponential or a logarithm, or a step of softplus or sigmoid.
constexpr bool is_elementary(Opcode opcode) {
  const OpcodeFamily family = info_of(opcode).family;
  return family == OpcodeFamily::elementary || family == OpcodeFamily::logistic;
}

}  // namespace leangrad::detail
