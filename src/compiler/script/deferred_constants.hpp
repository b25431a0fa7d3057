// Work that depends on no argument is folded: it is done as it is recorded, and the plan keeps its
// result. That may hold any number of bytes, as a mask for all pairs of rows does. So some of it is
// deferred. It becomes steps, which fuse and tile like any others, and the function cannot tell:
// their checks throw at once, and their values are computed if it reads them.
//
// A *pattern* is a large constant that a few instructions make from far fewer bytes. It costs less
// to compute than to load, so it is deferred for as long as only whole pointwise work reads it.
// Under a budget, so is any constant for which there is no room.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "compiler/passes/optimise.hpp"
#include "compiler/script/script.hpp"

namespace leangrad::detail {

class DeferredConstants {
 public:
  /// What it takes to make a pattern.
  struct Pattern {
    double work_for_each = 0;
    std::size_t source_bytes = 0;
  };

  /// Folded work may take `foldable_bytes` in all.
  DeferredConstants(Script& growing, std::uint64_t script_id, const PlanLimits& limits,
                    std::size_t foldable_bytes)
      : script_(growing), id_(script_id), limits_(limits), foldable_bytes_(foldable_bytes) {}

  /// If it agrees, it counts the work as folded.
  bool may_fold(Views writes);

  /// Before a launch, it folds the patterns of which that would use only a part. It gives the
  /// pattern that the launch makes, if any.
  std::optional<Pattern> prepare(const Launch& launch);

  /// After the launch, it notes that pattern. Any other constant made from a pattern is folded.
  void conclude(const Launch& launch, const std::optional<Pattern>& made);

  /// Before any other use, it folds all the patterns but those that each call updates.
  void prepare(Views reads, Views writes);

  /// Runs the checks of the new constant steps. One that fails is taken off the script.
  void check_new_steps();

  /// Whether a symbol of the script stands for a deferred constant.
  bool is_deferred(const Symbol& symbol) const;

  /// Gives deferred constants their elements, and makes them ordinary tensors.
  void fold(std::span<const Storage* const> constants);

 private:
  const Pattern* pattern_in(const View* view) const;
  bool varies(const View* view) const;
  std::optional<Pattern> pattern_from(const Launch& launch) const;
  void fold_if_room(const View& constant);
  bool is_constant(const Step& step) const;
  void run_check(const Step& step);

  Script& script_;
  std::uint64_t id_;
  PlanLimits limits_;  // Its constant_bytes are those folded so far.
  std::size_t foldable_bytes_;
  std::size_t steps_checked_ = 0;
  std::vector<bool> varies_;  // Of each computed buffer: whether it depends on an argument.
  std::map<std::size_t, Pattern> patterns_;  // By buffer.
};

}  // namespace leangrad::detail
