// Unrolls small kernels, element by element, into one body without a loop.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "cpu/jit/body_builder.hpp"
#include "cpu/pointwise/code.hpp"
#include "kernel/scalar_compiler.hpp"

namespace leangrad::detail {

/// Where an element lies: some bytes from one of the addresses that the code is called with.
struct Address {
  static constexpr std::uint8_t whole_byte = 8;

  std::int32_t bytes;
  std::uint16_t base;
  std::uint16_t bit;  // Of a flag.
};

/// The call of a precompiled kernel. Its operands and results lie at the start of base 0.
struct KernelRequest {
  std::uint32_t opcode;
  std::uint32_t count;
};

class StraightLine {
 public:
  /// From one operand of a call to the next.
  static constexpr std::size_t operand_bytes = ScalarCompiler::most_elements * sizeof(double);
  /// The doubles at base 0 that calls use. Values that leave the registers come after them.
  static constexpr std::size_t call_room = (max_arity + 1) * ScalarCompiler::most_elements;

  void add(const Program& program, DType dtype, const Shape& space, Fold fold,
           std::span<const SmallArray> reads, std::span<const SmallArray> writes);

  /// It leaves a flag at the start of base 0, which is set if a check has failed.
  MachineBody finish() &&;

 private:
  using Values = std::vector<int>;  // One for each element of the space.

  Values read(const SmallArray& array, const Shape& space);
  void write(const SmallArray& array, const Shape& space, Fold fold, const Values& values);
  Values folded(const KernelCall& step, const std::vector<Values>& slots);
  Values call(const KernelCall& step, const Code& code, const std::vector<Values>& slots);

  std::uint64_t in_call_room(std::size_t operand, std::size_t element) const;

  BodyBuilder build_{f64};
  // By buffer and element: a number in the buffer's dtype, or the mask of a flag.
  std::map<std::pair<std::size_t, std::int64_t>, int> contents_;
  int failures_ = build_.number(0);
};

}  // namespace leangrad::detail
