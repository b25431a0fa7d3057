#include "cpu/pointwise/loop_nest.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/layout.hpp"
#include "core/memory/storage.hpp"
#include "cpu/threads.hpp"

namespace leangrad::detail {
namespace {

// Tasks that add to the same sums each get a copy of them. This bounds all the copies.
constexpr std::int64_t most_copied_sums = std::int64_t{1} << 15;

// The operand whose order in memory the loops follow: the last that spans the space.
const View* leading_view(const Launch& launch, std::size_t operands) {
  const View* leader = nullptr;
  for (std::size_t i = 0; i < operands; ++i) {
    const View* view = operand_view(launch, i);
    if (view == nullptr || view->numel != launch.numel) continue;
    if (view->dtype == packed_bits) return view;
    if (view->contiguous || distinct_shape(*view) == view->shape) leader = view;
  }
  return leader;
}

}  // namespace

LoopNest::LoopNest(const Launch& launch, std::int64_t block)
    : strides_(launch.inputs.size() + launch.outputs.size(), boost::container::default_init) {
  if (!describe_flat(launch)) describe(launch);
  choose_tile(block);
  if (launch.numel >= 2 * least_elements_per_task) choose_tasks(launch);
}

// The common case: each operand is one contiguous run, or one element.
bool LoopNest::describe_flat(const Launch& launch) {
  for (std::size_t i = 0; i < strides_.size(); ++i) {
    const View* view = operand_view(launch, i);
    const bool single = view == nullptr || view->numel == 1;
    if (!single && !(view->contiguous && view->numel == launch.numel)) return false;
    strides_[i][0] = 0;
    strides_[i][1] = single ? 0 : 1;
  }
  depth_ = 2;
  extents_[0] = 1;
  extents_[1] = launch.numel;
  return true;
}

void LoopNest::describe(const Launch& launch) {
  const int rank = launch.space.rank();
  SmallVector<int, max_rank> axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (launch.space[axis] > 1) axes.push_back(axis);
  }
  if (const View* leader = leading_view(launch, strides_.size()); leader && !leader->contiguous) {
    std::sort(axes.begin(), axes.end(), [&](int a, int b) {
      return std::pair(std::abs(broadcast_stride(*leader, a, rank)), b) >
             std::pair(std::abs(broadcast_stride(*leader, b, rank)), a);
    });
  }

  // A loop of one iteration comes first, so that a tile always has rows.
  depth_ = 1;
  extents_[0] = 1;
  for (PerLoop& strides : strides_) strides[0] = 0;
  for (const int axis : axes) {
    bool continues_last = depth_ > 1;
    for (std::size_t i = 0; i < strides_.size(); ++i) {
      const View* view = operand_view(launch, i);
      const std::int64_t stride = view != nullptr ? broadcast_stride(*view, axis, rank) : 0;
      strides_[i][depth_] = stride;
      continues_last = continues_last && strides_[i][depth_ - 1] == stride * launch.space[axis];
    }
    if (continues_last) {
      extents_[depth_ - 1] *= launch.space[axis];
      for (PerLoop& strides : strides_) strides[depth_ - 1] = strides[depth_];
    } else {
      extents_[depth_++] = launch.space[axis];
    }
  }
  if (depth_ == 1) {
    extents_[depth_++] = 1;
    for (PerLoop& strides : strides_) strides[1] = 0;
  }
}

void LoopNest::choose_tile(std::int64_t block) {
  const int row_loop = depth_ - 2;
  tile_columns_ = std::min(extents_[depth_ - 1], block);
  if (depth_ == 2) return;

  // Two short inner loops would give tiny blocks, so the longest outer loop supplies the rows.
  if (tile_columns_ * extents_[row_loop] < block / 4) {
    const auto* longest = std::max_element(extents_.begin(), extents_.begin() + depth_ - 1);
    swap_loops(static_cast<int>(longest - extents_.begin()), row_loop);
  }
  tile_rows_ = std::min(extents_[row_loop], block / tile_columns_);
}

// Splits the loop that allows the most tasks, and the outermost of those.
void LoopNest::choose_tasks(const Launch& launch) {
  const std::int64_t wanted = std::min(max_tasks, launch.numel / least_elements_per_task);
  for (int loop = 0; loop < depth_; ++loop) {
    std::int64_t shared_sums = 0;
    for (std::size_t i = 0; i < launch.outputs.size(); ++i) {
      if (strides_[launch.inputs.size() + i][loop] == 0) shared_sums += launch.outputs[i]->numel;
    }
    const std::int64_t tasks =
        std::min({wanted, divide_up(extents_[loop], step(loop)),
                  most_copied_sums / std::max<std::int64_t>(shared_sums, 1)});
    if (tasks > tasks_) {
      tasks_ = tasks;
      split_loop_ = loop;
    }
  }
}

void LoopNest::swap_loops(int a, int b) {
  std::swap(extents_[a], extents_[b]);
  for (PerLoop& strides : strides_) std::swap(strides[a], strides[b]);
}

bool LoopNest::reads_in_order(std::size_t operand) const {
  std::int64_t stride = 1;
  for (int loop = depth_; loop-- > 0; stride *= extents_[loop]) {
    if (extents_[loop] > 1 && strides_[operand][loop] != stride) return false;
  }
  return true;
}

std::int64_t LoopNest::task_begin(std::int64_t task) const {
  if (task == 0) return 0;
  if (task == tasks_) return extents_[split_loop_];
  const std::int64_t tiles = divide_up(extents_[split_loop_], step(split_loop_));
  return (tiles / tasks_ * task + tiles % tasks_ * task / tasks_) * step(split_loop_);
}

}  // namespace leangrad::detail
