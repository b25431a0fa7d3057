// Stretches of cheap steps, each of which becomes one generated loop.
#pragma once

#include <bitset>
#include <span>
#include <vector>

#include "cpu/pointwise/code.hpp"

namespace leangrad::detail {

/// Adjacent steps that lie within the same arms.
struct StepRun {
  static constexpr std::size_t most_steps = 32;
  static constexpr std::size_t most_reads = 32;
  static constexpr std::size_t most_conditions = 4;  // Each can triple its loops.
  using Steps = std::bitset<most_steps>;
  using Reads = std::bitset<most_reads>;

  std::span<const KernelCall> steps;
  std::vector<std::int32_t> reads = {};  // The slots that it takes from outside.
  Reads factors = {};                    // Those that a mul0 takes.
  Steps kept = {};                       // The steps whose values are read after it.
  std::vector<int> conditions = {};      // Those of the Code that its selects depend on.

  bool is_fused() const { return steps.size() > 1; }
};

/// A program, ordered and cut so that its runs are long. Each step is in one run.
struct Runs {
  explicit Runs(const Graph& graph);
  Runs(const Runs&) = delete;

  Code code;
  std::vector<StepRun> runs;
  std::vector<bool> is_read_by_kernel;  // For each slot. Otherwise only generated loops read it.
};

inline const Runs& runs_of(const Program& program) {
  return program.derived<Runs>({}, [&] { return Runs(program.graph()); });
}

}  // namespace leangrad::detail
