#include "cuda/pointwise/tiling.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "cuda/runtime/queue.hpp"

namespace leangrad::detail::gpu {
namespace {

constexpr Index warp_size = 32;
// So many neighbours still fill one of memory's sectors.
constexpr Index sector_lanes = 8;
// Enough to fill any GPU several times over, so that the last wave matters little.
constexpr Index most_blocks = 4096;
// Each total of each block is stored and read again. So a sum takes only enough blocks to fill a
// GPU once, and each should add up this many terms per thread.
constexpr Index most_summing_blocks = 1024;
constexpr Index summing_threads = most_summing_blocks * threads_per_block;
constexpr Index least_terms = 16;
// So many parts cost next to nothing, and they spread a short sum of costly terms over the GPU.
constexpr Index cheap_parts = 512;
// It leaves room to step past the end.
constexpr Index most_narrow_index = Index{1} << 30;

using Operands = SmallVector<const View*, 12>;

// Neighbouring threads follow the order in memory of the last operand that spans the space.
SmallVector<int, max_rank> outermost_first(const Launch& launch, const Operands& operands) {
  const int rank = launch.space.rank();
  SmallVector<int, max_rank> axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (launch.space[axis] > 1) axes.push_back(axis);
  }
  const View* leader = nullptr;
  for (const View* view : operands) {
    if (axes.size() > 1 && view != nullptr && view->numel == launch.numel &&
        (view->contiguous || distinct_shape(*view) == view->shape)) {
      leader = view;
    }
  }
  if (leader == nullptr || leader->contiguous) return axes;
  std::sort(axes.begin(), axes.end(), [&](int a, int b) {
    return std::pair(std::abs(broadcast_stride(*leader, a, rank)), b) >
           std::pair(std::abs(broadcast_stride(*leader, b, rank)), a);
  });
  return axes;
}

void add_loop(Loops& loops, Loop inner) {
  const auto is_continued = [&](Index outer, Index stride) { return outer == stride * inner.size; };
  if (!loops.empty() && std::ranges::equal(loops.back().strides, inner.strides, is_continued)) {
    inner.size *= loops.back().size;
    loops.pop_back();
  }
  loops.push_back(std::move(inner));
}

Index power_of_two_for(Index count, Index most) {
  return static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(std::min(count, most))));
}

}  // namespace

Tiling::Tiling(const Launch& launch, AxisSet folded, bool may_split) {
  Operands operands;
  for (const Argument& input : launch.inputs) operands.push_back(input.view);
  operands.insert(operands.end(), launch.outputs.begin(), launch.outputs.end());

  const auto axes = outermost_first(launch, operands);
  for (const int axis : axes) {
    Loop loop{launch.space[axis], {}};
    loop.strides.reserve(operands.size());
    for (const View* view : operands)
      loop.strides.push_back(view != nullptr ? broadcast_stride(*view, axis, launch.space.rank())
                                             : 0);
    const bool is_swept = folded == 0 || contains(folded, axis);
    (is_swept ? swept_count : kept_count) *= loop.size;
    add_loop(is_swept ? swept : kept, std::move(loop));
  }
  // One element is a short array, so that it needs no kernel of its own.
  if (swept.empty()) swept.push_back({1, std::vector<Index>(operands.size(), 1)});

  is_wide = launch.numel > most_narrow_index || std::ranges::any_of(operands, [](const View* view) {
              if (view == nullptr || view->contiguous) return false;
              const auto [before, after] = reach_of(view->shape, view->strides);
              return after - before > most_narrow_index;
            });

  shape_blocks(folded == 0 || contains(folded, axes.back()));
  if (may_split) splits = splits_for(folded != 0);
}

// Whichever kind of axis is innermost in memory gets neighbouring threads.
void Tiling::shape_blocks(bool sweeps_innermost) {
  const bool fills_gpu = kept_count * swept_count >= summing_threads * least_terms;
  const Index least_lanes =
      sweeps_innermost ? 1 : power_of_two_for(kept_count, fills_gpu ? warp_size : sector_lanes);
  width = power_of_two_for(swept_count, threads_per_block / least_lanes);
  // Many rows fill the GPU with fewer threads for each, and those are cheaper to fold.
  while (width > warp_size && kept_count * (width / 2) >= summing_threads) width /= 2;
  lanes = power_of_two_for(kept_count, threads_per_block / width);
  step = sweeps_innermost ? 1 : lanes;
}

Index Tiling::splits_for(bool has_totals) const {
  const Index terms = divide_up(swept_count, width);
  if (!has_totals) return std::min(terms, most_blocks);
  if (terms <= least_terms) return 1;
  const Index filling =
      std::min(terms / least_terms, most_summing_blocks / divide_up(kept_count, lanes));
  return std::clamp<Index>(std::max(filling, cheap_parts / kept_count), 1, terms);
}

bool Tiling::varies(std::size_t operand) const {
  return std::ranges::any_of(swept, [=](const Loop& loop) { return loop.strides[operand] != 0; });
}

AxisSet folded_axes(const View& output, const Shape& space) {
  AxisSet axes = 0;
  for (int axis = 0; axis < space.rank(); ++axis) {
    if (space[axis] > 1 && broadcast_stride(output, axis, space.rank()) == 0) axes |= 1U << axis;
  }
  return axes;
}

}  // namespace leangrad::detail::gpu
