// One thread's share of a launch, which it runs tile by tile.
#pragma once

#include <span>

#include "cpu/pointwise/loop_nest.hpp"
#include "cpu/pointwise/runs.hpp"

namespace leangrad::detail {

inline constexpr std::size_t longest_block = 16384;

/// What all the tasks of a launch share.
struct TilePlan {
  const Runs* fused;  // Null if the kernels run every step.
  std::size_t block_bytes;
  LoopNest nest;
  bool is_in_place;  // Whether the only output overwrites an input, and there are no checks.
};

/// Where one task writes one output.
struct Target {
  std::byte* data;
  DType dtype;
  bool summed;
};

void run_task(const Launch& launch, const Code& code, const TilePlan& plan,
              std::span<const Target> targets, std::int64_t task);

/// Runs every task of a plan that is in place. If it throws, nothing has been written.
void run_tasks_in_place(const Launch& launch, const Code& code, const TilePlan& plan);

}  // namespace leangrad::detail
