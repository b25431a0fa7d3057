// A select needs both its arms, but a block in which no element takes one can skip the work for it.
// So a formula pays for a rare case only where that case occurs.
#pragma once

#include <bit>
#include <vector>

#include "cpu/pointwise/cell.hpp"

namespace leangrad::detail {

/// The conditions whose arms cost more than it does to test a block, and what lies within those.
struct Branches {
  std::vector<Value> conditions;
  std::vector<Arms> within;  // For each value.

  /// The conditions that must be known before `v` is computed.
  std::vector<Value> conditions_of(Value v) const;
  /// The position of the condition that an instruction selects by, if it is among them.
  int selecting(const Instruction& instruction) const;
};

Branches find_branches(const Graph& graph);

/// Which arms one block takes. Each condition is tested once, when a step first asks.
class TakenArms {
 public:
  static constexpr Cell zero = {};
  /// What stands for the result of a step that was skipped.
  static constexpr Source unused = {&zero, true};

  TakenArms(const Code& code, const TypedKernels& kernels, DType dtype, const Source* slots,
            std::size_t n)
      : code_(code), kernels_(kernels), dtype_(dtype), slots_(slots), n_(n) {}

  bool skips(const KernelCall& step) {
    while ((step.within & untaken_) == 0 && (step.within & ~tested_) != 0) {
      test(std::countr_zero(step.within & ~tested_) / 2);
    }
    return (step.within & untaken_) != 0;
  }

  /// The arms of these conditions that are known so far to be untaken, numbered as in that list.
  std::uint8_t untaken_of(const std::vector<int>& conditions) const {
    Arms arms = 0;
    for (std::size_t i = 0; i < conditions.size(); ++i)
      arms |= (untaken_ >> 2 * conditions[i] & 3U) << 2 * i;
    return static_cast<std::uint8_t>(arms);
  }

 private:
  void test(int condition);

  const Code& code_;
  const TypedKernels& kernels_;
  DType dtype_;
  const Source* slots_;
  std::size_t n_;
  Arms tested_ = 0;
  Arms untaken_ = 0;
};

}  // namespace leangrad::detail
