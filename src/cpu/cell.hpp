// What the short path and the block executor share.
#pragma once

#include <cstdint>

#include "cpu/code.hpp"
#include "kernel/backend.hpp"

namespace leangrad::detail {

/// The position of an opcode or a dtype in a table of kernels.
template <class Enum>
constexpr std::size_t index(Enum value) {
  return static_cast<std::size_t>(value);
}

/// One element in the computed type.
union Cell {
  std::int64_t integer;
  float single;
  double real;
};

/// The value of a slot that holds a constant, or an input that is a number.
inline Cell number_in_slot(const Launch& launch, const Code& code, std::size_t slot) {
  const Scalar& number =
      slot < code.inputs ? launch.inputs[slot].number : code.constants[slot - code.inputs];
  if (launch.dtype == f64) return {.real = number.real()};
  if (launch.dtype == f32) return {.single = static_cast<float>(number.real())};
  return {.integer = number.dtype == f64 ? static_cast<std::int64_t>(number.real()) : number.bits};
}

}  // namespace leangrad::detail
