// What the short path and the block executor share.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/kernel_table.hpp"
#include "cpu/pointwise/code.hpp"
#include "kernel/backend.hpp"

namespace leangrad::detail {

/// The position of an opcode or a dtype in a table of kernels.
template <class Enum>
constexpr std::size_t index(Enum value) {
  return static_cast<std::size_t>(value);
}

/// The unit of scratch memory.
struct alignas(64) CacheLine {
  std::array<std::byte, 64> bytes;
};

/// One element in the computed type.
union Cell {
  std::int64_t integer;
  float single;
  double real;
};

/// The sum of a block: an integer for integer kernels, and otherwise real.
inline Cell total_of(const TypedKernels& kernels, const Source& block, std::size_t n) {
  Cell total{};  // No bit is set, so it is zero as either.
  kernels.add_to_total[index(Opcode::copy)](block, block, block, {&total, n, block.data});
  return total;
}

/// The value of a slot that holds a constant, or an input that is a number.
inline Cell number_in_slot(const Launch& launch, const Code& code, std::size_t slot) {
  const Scalar& number =
      slot < code.inputs ? launch.inputs[slot].number : code.constants[slot - code.inputs];
  if (launch.dtype == f64) return {.real = number.real()};
  if (launch.dtype == f32) return {.single = static_cast<float>(number.real())};
  return {.integer = number.dtype == f64 ? static_cast<std::int64_t>(number.real()) : number.bits};
}

}  // namespace leangrad::detail
