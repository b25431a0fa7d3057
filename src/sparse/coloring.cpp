#include "sparse/coloring.hpp"

#include <algorithm>
#include <numeric>

#ifdef LEANGRAD_HAS_COLPACK
#include <ColPack/ColPackHeaders.h>
#endif

namespace leangrad::detail {

#ifdef LEANGRAD_HAS_COLPACK

std::vector<int> color_across(const Sparsity& lines) {
  // Its constructor is variadic, and reads these as `int*`.
  ColPack::BipartiteGraphPartialColoringInterface graph(
      SRC_MEM_CSR, const_cast<int*>(lines.starts.data()), lines.lines(), lines.width,
      const_cast<int*>(lines.indices.data()));
  std::vector<int> colors;
  graph.OrderVertices("NATURAL", "COLUMN_PARTIAL_DISTANCE_TWO");
  // The usual entry point starts threads, whose race decides the colors.
  graph.PartialDistanceTwoColumnColoring_serial();
  graph.GetRightVertexColors(colors);
  return colors;
}

#else

std::vector<int> color_across(const Sparsity& lines) {
  std::vector<int> colors(lines.width);
  std::iota(colors.begin(), colors.end(), 0);
  return colors;
}

#endif

}  // namespace leangrad::detail
