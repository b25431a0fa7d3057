// A sum over rows, taken a tile at a time with its gradient, and recorded as one entry.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

struct TiledSum {
  struct Input {
    Tensor whole;
    std::optional<int> axis;  // That has the rows. Without one, every tile gets all of it.
  };

  const char* name;
  std::vector<Input> inputs;
  std::int64_t rows;
  /// The sum of a tile of `count` rows, from its part of each input.
  std::function<Tensor(const std::vector<Tensor>& parts, std::int64_t count)> terms;
  std::int64_t least_rows = 0;  // Of a tile, as TileSizer takes them.
  std::int64_t most_rows = INT64_MAX;
};

/// An exception from `terms` that may name an index also gets the rows of its tile.
Tensor sum_in_tiles(const TiledSum& sum);

/// Whether compile() is recording, even around a vmap. It makes tiles of its own.
bool is_compiling() noexcept;

}  // namespace leangrad::detail
