// Starting a kernel costs far more than a few elements do. So kernels on a few elements that follow
// one another become one piece of scalar code, in which values go from one to the next in
// registers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "cpu/jit/body_builder.hpp"
#include "kernel/backend.hpp"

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

/// An operand of a small kernel.
struct SmallArray {
  DType dtype = f64;
  const Strides* strides = nullptr;  // One for each axis of the space. It is null for a number.
  double number = 0;
  const std::byte* constant = nullptr;  // Its elements, if they never change.

  std::size_t buffer = 0;  // Tells it from others that have had the same address.
  std::uint16_t base = 0;
  std::int64_t base_bytes = 0;  // From the base to the buffer.
  std::int64_t offset = 0;      // From there to its first element.
  bool is_used_later = false;   // If not, it is never stored.
};

class StraightLine {
 public:
  static constexpr std::int64_t most_elements = 256;
  /// The doubles at base 0 that calls use. Values that leave the registers come after them.
  static constexpr std::size_t call_room = (max_arity + 1) * most_elements;

  /// Whether it can run this program in f64.
  static bool takes(const Program& program);
  /// Roughly, the instructions for one element.
  static std::int64_t work_for_each(const Program& program);

  void add(const Program& program, const Shape& space, Fold fold, std::span<const SmallArray> reads,
           std::span<const SmallArray> writes);

  /// It leaves a flag at the start of base 0, which is set if a check has failed.
  LoopBody finish() &&;

 private:
  using Values = std::vector<int>;  // One for each element of the space.

  Values read(const SmallArray& array, const Shape& space);
  void write(const SmallArray& array, const Shape& space, Fold fold, const Values& values);
  Values folded(const KernelCall& step, const std::vector<Values>& slots);
  Values call(const KernelCall& step, const Code& code, const std::vector<Values>& slots);

  BodyBuilder build_{f64};
  std::map<std::pair<std::size_t, std::int64_t>, int> contents_;  // By buffer and element.
  int failures_ = build_.number(0);
};

}  // namespace leangrad::detail
