// Unrolls small kernels, element by element, into functions without a loop.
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

class StraightLine final : public ScalarCompiler {
 public:
  /// From one operand of a call to the next.
  static constexpr std::size_t operand_bytes = most_elements * sizeof(double);
  /// The doubles at base 0 that calls use. Values that leave the registers come after them.
  static constexpr std::size_t call_room = (max_arity + 1) * most_elements;

  std::optional<std::int64_t> work_for_each(const Program& program) const override;
  void add(const Program& program, DType dtype, const Shape& space, Fold fold,
           std::span<const SmallArray> reads, std::span<const SmallArray> writes) override;
  void end_function() override;
  ScalarFunctions finish() override;

 private:
  using Values = std::vector<int>;  // One for each element of the space.

  Values read(const SmallArray& array, const Shape& space);
  void write(const SmallArray& array, const Shape& space, Fold fold, const Values& values);
  Values folded(const KernelCall& step, const std::vector<Values>& slots);
  Values call(const KernelCall& step, const Code& code, const std::vector<Values>& slots);

  std::uint64_t in_call_room(std::size_t operand, std::size_t element) const;

  // The open function.
  BodyBuilder build_{f64};
  // By buffer and element: a number in the buffer's dtype, or the mask of a flag.
  std::map<std::pair<std::size_t, std::int64_t>, int> contents_;
  int failures_ = build_.number(0);

  // Those that have ended.
  std::vector<std::uint8_t> machine_code_;
  std::vector<std::size_t> entries_;
  std::size_t room_ = 0;
};

}  // namespace leangrad::detail
