// How the threads of a pointwise kernel share out its space.
#pragma once

#include <cstdint>
#include <vector>

#include "core/layout.hpp"
#include "core/small_vector.hpp"
#include "kernel/backend.hpp"

namespace leangrad::detail::gpu {

/// An axis, with a stride for each input and then each output.
struct Loop {
  std::int64_t size;
  std::vector<std::int64_t> strides;
};

using Loops = SmallVector<Loop, 3>;

/// A thread has one index of the `kept` axes, and loops over its share of the `swept` ones. Outputs
/// that lack the swept axes get totals. Nothing here depends on the GPU, so neither does any sum.
struct Tiling {
  /// `folded` holds the axes that the totals lack. If there are none, every axis is swept.
  Tiling(const Launch& launch, AxisSet folded, bool may_split);

  Loops kept, swept;
  std::int64_t kept_count = 1, swept_count = 1;

  std::int64_t lanes = 1;   // The kept indices of one block.
  std::int64_t width = 1;   // The threads of a block that share one of those.
  std::int64_t step = 1;    // How far apart they are.
  std::int64_t splits = 1;  // The blocks that share it.
  bool is_wide = false;     // Whether any index needs 64 bits.

  std::int64_t blocks() const { return divide_up(kept_count, lanes) * splits; }
  bool varies(std::size_t operand) const;

 private:
  void shape_blocks(bool sweeps_innermost);
  std::int64_t splits_for(bool has_totals) const;
};

/// The axes of the space that an output has only one element of.
AxisSet folded_axes(const View& output, const Shape& space);

}  // namespace leangrad::detail::gpu
