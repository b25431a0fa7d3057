/// @file
/// What a compiled function does, and how its cache has fared.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

#include "leangrad/core/shape.hpp"

namespace leangrad {

/// The steps that a compiled function takes for one kind of arguments.
struct PlanReport {
  /// One step. A `loop` is followed by those which run for each of its tiles, and a `sequence` by
  /// those for each of its indices.
  struct Kernel {
    std::string kind;                     ///< `pointwise`, `matmul`, `loop`, `opaque` and so on.
    std::vector<std::string> operations;  ///< What it fused, each named once.
    Shape shape;                          ///< What it loops over, or else its first result.
    std::size_t live_bytes;               ///< The plan's own storage while it runs.
    int depth = 0;                        ///< How many loops it is in.
    std::int64_t tile = 0;                ///< Of a loop: how many indices it takes at a time.
    bool is_repeat = false;               ///< Whether it computes again what was not stored.
  };

  std::vector<Kernel> kernels;  ///< In order.
  std::size_t recorded_steps;   ///< How many there were before they were optimised.
  /// Above the arguments, on one thread. Of kernels' workspace, it counts only that in tiles.
  std::size_t peak_bytes;
  std::size_t constant_bytes;  ///< What it keeps between calls.
  bool is_compiled = true;     ///< If not, see compile(); the rest is then empty.
  /// The heap of the plan itself, which grows with its steps: their descriptions, what its calls so
  /// far have prepared, and the plans of its backward passes. Kernels' code is shared, and left
  /// out.
  std::size_t record_bytes = 0;

  /// A self-contained SVG chart of the live bytes at each step.
  std::string to_svg() const;
};

/// Prints one line for each kernel, and the totals.
std::ostream& operator<<(std::ostream& out, const PlanReport& plan);

/// The counts of a compiled function's cache, with those of its backward passes.
struct CacheStats {
  std::size_t hits = 0;           ///< Calls that found their plan.
  std::size_t recordings = 0;     ///< Calls that recorded one.
  std::size_t evictions = 0;      ///< Plans that were dropped to make room.
  std::size_t kernels_built = 0;  ///< Fused kernels that no plan had needed before.
};

/// Prints them on one line.
std::ostream& operator<<(std::ostream& out, const CacheStats& stats);

}  // namespace leangrad
