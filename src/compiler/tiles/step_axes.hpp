// The axes along which a step can be done in parts, and what such a part touches.
//
// A loop has an extent n. A step's axis may be m times as long, as after a reshape, and then one
// index of the loop stands for m of its own. A buffer is *cut* with a stride s if it is seen as
// [outer, n, s], and each tile touches only its own indices of the middle axis.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/script/script.hpp"
#include "core/small_vector.hpp"

namespace leangrad::detail {

struct StepAxis {
  static constexpr int absent = -1;

  std::int64_t extent;
  int of_space;                 // Of a launch.
  SmallVector<int> of_operand;  // A write that lacks the axis gets totals along it.
};

/// Outermost first. A pinned sum keeps its order of terms unless `may_reorder`.
std::vector<StepAxis> tileable_axes(const Step& step, bool may_reorder);

/// Whether each element depends on its position in the whole array, as a draw does.
bool takes_positions(const Step& step);

/// How the tiles of a step touch a buffer: with the stride of a cut, or in one of two other ways.
using Cut = std::int64_t;
inline constexpr Cut uncut = 0;
inline constexpr Cut scattered = -1;  // Each adds to any of its elements.

Cut cut_of(const Window& window, int axis, std::int64_t extent);
Cut cut_of(const Step& step, const StepAxis& axis, std::int64_t extent, std::size_t buffer);

}  // namespace leangrad::detail
