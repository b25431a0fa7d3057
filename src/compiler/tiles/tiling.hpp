// Makes loops over tiles of the steps that share an axis, so that the arrays which are born and die
// among them shrink to one tile.
#pragma once

#include <cstddef>

#include "compiler/script/script.hpp"

namespace leangrad::detail {

struct TileSize {
  /// What the buffers of one tile should total. By default they leave room in a core's cache.
  std::size_t bytes = std::size_t{640} << 10U;
  /// If not, a tile grows until its steps run at speed, and time weighs more than memory.
  bool is_forced = false;

  std::size_t least_tiled_bytes() const { return bytes / 2; }

  /// Whether an array fills several tiles, by default 4 MB. To spare it, a plan gives up a folded
  /// constant, or the order of a sum that leads to a root or a logarithm.
  bool is_large(std::size_t array_bytes) const { return array_bytes / 6 >= bytes; }
};

/// The kernels must be fused, and the fences gone. It says whether it made any loop.
bool tile_steps(Script& script, const TileSize& size);

}  // namespace leangrad::detail
