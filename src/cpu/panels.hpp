// Visits the lanes along one axis a few neighbours at a time, so that any axis is kind to the
// cache.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/layout.hpp"
#include "cpu/threads.hpp"

namespace leangrad::detail {

inline constexpr std::int64_t most_lanes = 256;

/// The part of one array that lies in a panel.
template <class T>
struct Lanes {
  T* data;
  std::int64_t along, across;

  T& operator()(std::int64_t position, std::int64_t lane) const {
    return data[position * along + lane * across];
  }
};

/// Up to `most_lanes` neighbouring lanes.
class Panel {
 public:
  Panel(int axis, int across, Shape corner, std::int64_t width)
      : axis_(axis), across_(across), corner_(std::move(corner)), width_(width) {}

  std::int64_t width() const { return width_; }

  template <class T>
  Lanes<T> of(const View& view) const {
    std::int64_t offset = 0;
    for (int axis = 0; axis < corner_.rank(); ++axis) offset += corner_[axis] * view.strides[axis];
    return {reinterpret_cast<T*>(view.data) + offset, view.strides[axis_], view.strides[across_]};
  }

 private:
  int axis_;
  int across_;
  Shape corner_;
  std::int64_t width_;
};

/// Calls `visit(panel)` for the lanes of a non-empty shape, on several threads if it is large.
template <class Visit>
void for_each_panel(const Shape& shape, int axis, const Visit& visit) {
  constexpr std::int64_t least_elements_per_task = std::int64_t{1} << 15;
  Shape panels = shape;
  panels[axis] = 1;
  int across = shape.rank() - 1;
  while (across > 0 && panels[across] == 1) --across;
  // Lanes that are far apart in memory go a few at a time, which still hides their latency.
  const std::int64_t width = across > axis ? most_lanes : 4;
  const std::int64_t lanes = std::exchange(panels[across], divide_up(panels[across], width));

  const std::int64_t count = numel_of(panels);
  const std::int64_t tasks =
      std::clamp<std::int64_t>(numel_of(shape) / least_elements_per_task, 1, max_tasks);
  const std::int64_t per_task = divide_up(count, tasks);
  parallel_for(divide_up(count, per_task), [&](std::int64_t task) {
    for (std::int64_t i = task * per_task; i < std::min(count, (task + 1) * per_task); ++i) {
      Shape corner = index_of(i, panels);
      const std::int64_t first_lane = corner[across] *= width;
      visit(Panel(axis, across, std::move(corner), std::min(width, lanes - first_lane)));
    }
  });
}

}  // namespace leangrad::detail
