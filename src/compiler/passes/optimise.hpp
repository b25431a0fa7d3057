// Runs the passes in their order, and tries harder while a plan is over its budget.
#pragma once

#include <cstddef>

#include "compiler/script/script.hpp"
#include "compiler/tiles/tiling.hpp"
#include "leangrad/core/memory.hpp"

namespace leangrad::detail {

struct PlanLimits {
  // These are as in CompileOptions.
  std::size_t budget_bytes = no_memory_limit;
  std::size_t tile_bytes = 0;

  std::size_t constant_bytes = 0;  // Of the budget, what the recording has already taken.

  bool has_budget() const { return budget_bytes != no_memory_limit; }
  TileSize tile_size() const { return tile_bytes > 0 ? TileSize{tile_bytes, true} : TileSize{}; }
};

struct Optimised {
  Script script;  // Ready to run, once it has its regions.
  std::size_t kernels_built = 0;
};

/// Throws OutOfMemory if no plan keeps to the budget.
Optimised optimise(Script script, const PlanLimits& limits);

}  // namespace leangrad::detail
