// The loops that a region makes of one kernel. Their counts and strides are known, so the vector
// lanes can lie along whichever axis suits them, and a remainder gets code of its own.
#pragma once

#include <cstdint>
#include <vector>

#include "core/layout.hpp"
#include "kernel/region_compiler.hpp"

namespace leangrad::detail {

/// Axes, the outermost first. The body of the loops is written out for one *tile*, and its *packs*
/// are the runs along the lane axis that fill a vector.
struct Nest {
  /// `work` is about the instructions for one pack.
  Nest(const RegionStep& kernel, std::int64_t work);

  int rank() const { return extents.rank(); }
  bool is_divided(int axis) const { return tile[axis] < extents[axis]; }

  /// Whether an operand has one element for several indices.
  bool repeats(std::size_t operand) const { return distinct(operand) < numel_of(extents); }
  std::int64_t distinct(std::size_t operand) const;

  /// Whether a write is summed in registers, which one that indices choose is not.
  bool is_total(std::size_t operand) const { return repeats(operand) && !is_indexed(operand); }

  /// Whether one index chooses several elements of some operand.
  bool has_indexed_rows() const;

  /// The outermost axis from which on the loops leave an operand where it is.
  int fixed_from(std::size_t operand) const;

  /// Whether a loop further out than that comes back to the same elements.
  bool revisits(std::size_t operand) const;

  /// How many packs the code has, with those of the remainders.
  std::int64_t written_packs() const;

  Shape extents, tile;
  int lane_axis = 0;
  int lanes;
  std::vector<Strides> strides;  // Of the reads, and then the writes.

 private:
  bool is_indexed(std::size_t operand) const { return indices_[operand] != operand; }
  bool index_varies(std::size_t operand, int axis) const {
    return is_indexed(operand) && strides[indices_[operand]][axis] != 0;
  }
  std::int64_t packs_for_each_index() const;
  void permute(const std::vector<int>& order);
  void join_adjacent_axes();
  double cost_along(int axis, std::size_t reads, std::int64_t work) const;
  void choose_tile(std::int64_t work);

  std::vector<std::size_t> indices_;  // Of each operand, the one with its indices, or else itself.
};

}  // namespace leangrad::detail
