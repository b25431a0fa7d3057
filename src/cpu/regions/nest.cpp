#include "cpu/regions/nest.hpp"

#include <algorithm>
#include <numeric>

#include "cpu/jit/bundle.hpp"
#include "cpu/regions/lanes.hpp"

namespace leangrad::detail {
namespace {

// A tile of this many instructions takes an eighth of a processor's cache of decoded ones.
constexpr std::int64_t most_work_in_tile = 512;

Strides strides_over(const RegionArray& array, const Shape& space) {
  Strides strides;
  for (int axis = -space.rank(); axis < 0; ++axis) {
    const bool varies = -axis <= array.shape.rank() && array.shape[axis] > 1;
    strides.push_back(varies ? array.strides[axis] : 0);
  }
  return strides;
}

std::vector<int> axes_up_to(int rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace

Nest::Nest(const RegionStep& kernel, std::int64_t work)
    : extents(kernel.space.empty() ? Shape(1) : kernel.space), lanes(lanes_in(kernel.dtype)) {
  for (const auto* arrays : {&kernel.reads, &kernel.writes}) {
    for (const RegionArray& each : *arrays) {
      indices_.push_back(each.access ? each.access->indices : strides.size());
      strides.push_back(strides_over(each, extents));
    }
  }
  if (rank() > 1) {
    // The axes follow the memory of the last operand that has them all.
    std::vector<int> order = axes_up_to(rank());
    for (std::size_t i = 0; i < strides.size(); ++i) {
      const auto stride = [&](int axis) { return std::abs(strides[i][axis]); };
      if (!repeats(i) && !is_indexed(i)) std::ranges::stable_sort(order, std::greater(), stride);
    }
    permute(order);
    join_adjacent_axes();
  }
  if (rank() > 1) {
    // The largest total stays in registers, if the axes that it is taken along are the inner ones.
    std::int64_t most = 0;
    std::vector<int> order = axes_up_to(rank());
    for (std::size_t i = kernel.reads.size(); i < strides.size(); ++i) {
      if (!is_total(i) || distinct(i) <= most) continue;
      most = distinct(i);
      order = axes_up_to(rank());
      std::stable_partition(order.begin(), order.end(),
                            [&](int axis) { return strides[i][axis] != 0; });
    }
    permute(order);
    lane_axis = std::ranges::min(axes_up_to(rank()), {}, [&](int axis) {
      return std::pair(cost_along(axis, kernel.reads.size(), work), -axis);
    });
  }
  choose_tile(work);
}

std::int64_t Nest::distinct(std::size_t operand) const {
  std::int64_t count = 1;
  for (int axis = 0; axis < rank(); ++axis)
    count *= strides[operand][axis] != 0 || index_varies(operand, axis) ? extents[axis] : 1;
  return count;
}

bool Nest::has_indexed_rows() const {
  for (std::size_t i = 0; i < strides.size(); ++i) {
    if (distinct(i) > distinct(indices_[i])) return true;
  }
  return false;
}

int Nest::fixed_from(std::size_t operand) const {
  int axis = rank();
  while (axis > 0 && !(is_divided(axis - 1) && strides[operand][axis - 1] != 0)) --axis;
  return axis;
}

bool Nest::revisits(std::size_t operand) const {
  if (is_indexed(operand)) return false;
  for (int axis = 0; axis < fixed_from(operand); ++axis) {
    if (is_divided(axis) && strides[operand][axis] == 0) return true;
  }
  return false;
}

std::int64_t Nest::written_packs() const {
  std::int64_t packs = 1;
  for (int axis = 0; axis < rank(); ++axis) {
    const std::int64_t unit = axis == lane_axis ? lanes : 1;
    packs *= divide_up(tile[axis], unit) + divide_up(extents[axis] % tile[axis], unit);
  }
  return packs;
}

void Nest::permute(const std::vector<int>& order) {
  const auto reorder = [&](Shape& sizes) {
    Shape ordered;
    for (const int axis : order) ordered.push_back(sizes[axis]);
    sizes = std::move(ordered);
  };
  reorder(extents);
  std::ranges::for_each(strides, reorder);
}

void Nest::join_adjacent_axes() {
  for (int axis = rank() - 1; axis > 0; --axis) {
    const auto continues = [&](const Strides& each) {
      return each[axis - 1] == each[axis] * extents[axis];
    };
    const bool is_unit = extents[axis] == 1;
    if (!is_unit && extents[axis - 1] > 1 && !std::ranges::all_of(strides, continues)) continue;
    extents[axis] *= extents[axis - 1];
    extents.erase(axis - 1);
    for (Strides& each : strides) each.erase(is_unit ? axis : axis - 1);
  }
}

// In instructions. Elements that are not adjacent move one at a time, and a total along the lanes
// must be taken across them.
double Nest::cost_along(int axis, std::size_t reads, std::int64_t work) const {
  const auto packs_for = [&](std::int64_t count) {
    const std::int64_t packs = count / extents[axis] * divide_up(extents[axis], lanes);
    return static_cast<double>(packs);
  };
  double cost = packs_for(numel_of(extents)) * static_cast<double>(work);
  for (std::size_t i = 0; i < strides.size(); ++i) {
    const auto count = static_cast<double>(distinct(i));
    const std::int64_t stride = strides[i][axis];
    if (index_varies(i, axis)) {
      cost += 2 * count;
      continue;
    }
    cost += stride == 1 ? packs_for(distinct(i)) : count * (stride != 0 ? 2 : i < reads ? 1 : 6);
  }
  return cost;
}

// The most packs that an operand's other axes have with the same indices in their lanes.
std::int64_t Nest::packs_for_each_index() const {
  std::int64_t most = 1;
  for (std::size_t i = 0; i < strides.size(); ++i) {
    if (index_varies(i, lane_axis)) most = std::max(most, distinct(i) / distinct(indices_[i]));
  }
  return most;
}

// A tile has a bundle of packs, unless all of them are few enough to need no loop.
void Nest::choose_tile(std::int64_t work) {
  tile = extents;
  const auto bundle = static_cast<std::int64_t>(bundle_size);
  const std::int64_t wanted = bundle * work > 2 * most_work_in_tile ? bundle / 2 : bundle;
  if (written_packs() <= wanted || written_packs() * work <= most_work_in_tile) return;

  const std::int64_t along_lanes = std::max<std::int64_t>(wanted / packs_for_each_index(), 1);
  if (extents[lane_axis] >= 2 * along_lanes * lanes) tile[lane_axis] = along_lanes * lanes;
  std::int64_t left = divide_up(wanted, divide_up(tile[lane_axis], lanes));
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (axis == lane_axis) continue;
    if (extents[axis] >= 2 * left) tile[axis] = left;
    left = divide_up(left, tile[axis]);
  }
}

}  // namespace leangrad::detail
