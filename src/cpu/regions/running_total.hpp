// The totals of one output, while they are in registers.
#pragma once

#include <map>
#include <span>

#include "cpu/regions/region_memory.hpp"

namespace leangrad::detail {

class RunningTotal {
 public:
  /// Sums and products are in f64, whatever their terms are.
  static DType dtype_for(Fold fold, DType of_terms) {
    return fold == Fold::minimum || fold == Fold::maximum ? of_terms : f64;
  }

  /// The totals last until the builder's open block ends. From one lane of a pack to the next, they
  /// lie `stride` elements apart.
  RunningTotal(BodyBuilder& build, Fold fold, std::int64_t stride);

  /// Notes a pack of terms, whose first belongs to the total at `offset`.
  void note(std::int64_t offset, std::span<const Lane> terms);

  /// Adds up those that were noted, in pairs, and adds that to the totals.
  void add_noted();

  /// If it `continues` them, the array's elements are terms too.
  void store(RegionMemory& memory, const RegionArray& array, int cursor, bool continues) &&;

 private:
  // Those of one pack. Terms from inside a loop go to the variable.
  struct Part {
    std::vector<int> noted;
    int value = MachineOp::none;
    int variable = MachineOp::none;
  };

  int folded(int a, int b);
  int identity();
  int finished(const Part& part, int count);
  int across_lanes(int value, int count);

  BodyBuilder& build_;
  Fold fold_;
  DType dtype_;
  std::int64_t stride_;
  int depth_;
  std::map<std::int64_t, std::map<int, Part>> parts_;  // By offset, and by the lanes in use.
};

}  // namespace leangrad::detail
