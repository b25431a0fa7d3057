// Draws the live storage of any list of steps, as MemoryReport::to_svg() draws a tape's.
#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace leangrad::detail {

struct TimelineStep {
  std::string label;  // Steps with one label have one colour, and share a line of the legend.
  std::size_t live_bytes = 0;
};

/// A self-contained SVG chart. The legend names the labels at which the most is live. A long list
/// is thinned to 512 bars, each the highest of the steps that it stands for.
/// @param notes Lines of text to put below it.
std::string timeline_svg(std::span<const TimelineStep> steps,
                         std::span<const std::string> notes = {});

}  // namespace leangrad::detail
