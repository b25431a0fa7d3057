// Work that depends on no argument is folded: it is done as it is recorded, and the plan keeps its
// result. That may hold any number of bytes, as a mask for all pairs of rows does. So under a
// budget the larger part is deferred. It becomes steps, which tile like any others, and the
// function cannot tell: their checks throw at once, and their values are computed if it reads them.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "compiler/passes/optimise.hpp"
#include "compiler/script/script.hpp"

namespace leangrad::detail {

class DeferredConstants {
 public:
  /// Folded work may take `foldable_bytes` in all.
  DeferredConstants(Script& growing, const PlanLimits& limits, std::size_t foldable_bytes)
      : script_(growing), limits_(limits), foldable_bytes_(foldable_bytes) {}

  /// If it agrees, it counts the work as folded.
  bool may_fold(Views writes);

  /// Runs the checks of the new constant steps. One that fails is taken off the script.
  void check_new_steps();

  /// Whether a symbol of the script stands for a deferred constant.
  bool is_deferred(const Symbol& symbol) const;

  /// Gives deferred constants their elements, and makes them ordinary tensors.
  void fold(std::span<const Storage* const> constants);

 private:
  bool is_constant(const Step& step) const;
  void run_check(const Step& step);

  Script& script_;
  PlanLimits limits_;  // Its constant_bytes are those folded so far.
  std::size_t foldable_bytes_;
  std::size_t steps_checked_ = 0;
  std::vector<bool> varies_;  // Of each computed buffer: whether it depends on an argument.
};

}  // namespace leangrad::detail
