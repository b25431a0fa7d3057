// The order in which a launch visits its space, and how that is cut into tiles and tasks.
#pragma once

#include <array>
#include <cstdint>

#include "core/small_vector.hpp"
#include "kernel/backend.hpp"

namespace leangrad::detail {

/// At least two nested loops. The last two are the rows and columns of a tile, which is one block.
/// Nothing here depends on the number of threads.
class LoopNest {
 public:
  using PerLoop = std::array<std::int64_t, max_rank + 1>;

  LoopNest(const Launch& launch, std::int64_t block);

  int depth() const { return depth_; }
  const PerLoop& extents() const { return extents_; }

  /// The strides of an input, or of an output counted on from the inputs.
  const PerLoop& strides(std::size_t operand) const { return strides_[operand]; }

  /// How far one tile advances a loop.
  std::int64_t step(int loop) const {
    if (loop == depth_ - 1) return tile_columns_;
    return loop == depth_ - 2 ? tile_rows_ : 1;
  }

  /// Whether the loops visit the elements of an operand once each, in the order of its memory.
  bool reads_in_order(std::size_t operand) const;

  /// Tasks share out one loop.
  int split_loop() const { return split_loop_; }
  std::int64_t tasks() const { return tasks_; }
  std::int64_t task_begin(std::int64_t task) const;

 private:
  bool describe_flat(const Launch& launch);
  void describe(const Launch& launch);
  void choose_tile(std::int64_t block);
  void choose_tasks(const Launch& launch);
  void swap_loops(int a, int b);

  int depth_ = 0;
  PerLoop extents_;
  SmallVector<PerLoop, 12> strides_;
  std::int64_t tile_rows_ = 1;
  std::int64_t tile_columns_ = 1;
  int split_loop_ = 0;
  std::int64_t tasks_ = 1;
};

/// The view of an input, null for a number, or of an output counted on from the inputs.
inline const View* operand_view(const Launch& launch, std::size_t operand) {
  const std::size_t inputs = launch.inputs.size();
  return operand < inputs ? launch.inputs[operand].view : launch.outputs[operand - inputs];
}

}  // namespace leangrad::detail
