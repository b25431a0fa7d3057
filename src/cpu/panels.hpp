// A fiber is the line of elements along one axis at one index of the others. Visiting a few
// neighbouring fibers at a time makes any axis kind to the cache.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <type_traits>
#include <utility>

#include "core/layout.hpp"
#include "cpu/threads.hpp"

namespace leangrad::detail {

inline constexpr std::int64_t most_fibers = 256;
/// Fibers that are far apart in memory go a few at a time, which still hides their latency.
inline constexpr std::int64_t few_fibers = 4;

/// The part of one array that lies in a panel.
template <class T>
struct Fibers {
  T* data;
  std::int64_t along, across;

  T& operator()(std::int64_t position, std::int64_t fiber) const {
    return data[position * along + fiber * across];
  }
};

/// Up to `most_fibers` neighbouring fibers.
class Panel {
 public:
  using Corner = std::array<std::int64_t, max_rank>;

  Panel(int axis, int across, const Corner& corner, std::int64_t width)
      : axis_(axis), across_(across), corner_(corner), width_(width) {}

  std::int64_t width() const { return width_; }

  template <class T>
  Fibers<T> of(const View& view) const {
    const std::int64_t offset = std::inner_product(view.strides.begin(), view.strides.end(),
                                                   corner_.begin(), std::int64_t{0});
    return {reinterpret_cast<T*>(view.data) + offset, view.strides[axis_], view.strides[across_]};
  }

 private:
  int axis_;
  int across_;
  Corner corner_;
  std::int64_t width_;
};

/// The panels of a non-empty shape, shared out among tasks. Visiting them allocates nothing.
class Panels {
 public:
  Panels(const Shape& shape, int axis) : grid_(shape), axis_(axis), across_(shape.rank() - 1) {
    grid_[axis] = 1;
    while (across_ > 0 && grid_[across_] == 1) --across_;
    const bool are_near = across_ > axis || shape[axis] <= 8;
    width_ = are_near ? most_fibers : few_fibers;
    fibers_ = std::exchange(grid_[across_], divide_up(grid_[across_], width_));
    count_ = numel_of(grid_);
    per_task_ = divide_up(
        count_, std::clamp<std::int64_t>(numel_of(shape) / least_elements_per_task, 1, max_tasks));
  }

  std::int64_t tasks() const { return divide_up(count_, per_task_); }

  template <class Visit>
  void for_each_in(std::int64_t task, const Visit& visit) const {
    for (std::int64_t i = task * per_task_; i < std::min(count_, (task + 1) * per_task_); ++i) {
      Panel::Corner corner = {};
      for (std::int64_t axis = grid_.rank(), rest = i; axis-- > 0; rest /= grid_[axis]) {
        corner[axis] = rest % grid_[axis];
      }
      const std::int64_t first_fiber = corner[across_] *= width_;
      visit(Panel(axis_, across_, corner, std::min(width_, fibers_ - first_fiber)));
    }
  }

 private:
  Shape grid_;
  int axis_, across_;
  std::int64_t width_, fibers_, count_, per_task_;
};

/// Calls `visit(panel)` for the fibers of a non-empty shape, on several threads if it is large.
template <class Visit>
void for_each_panel(const Shape& shape, int axis, const Visit& visit) {
  const Panels panels(shape, axis);
  parallel_for(panels.tasks(), [&](std::int64_t task) { panels.for_each_in(task, visit); });
}

/// Calls `visit(width, carries)`, with room for a `Carry` for each fiber. The usual small widths
/// are constants, so their carries stay in registers and no step waits for a store.
template <class Carry, class Visit>
void with_carries(const Panel& panel, const Visit& visit) {
  const auto in_registers =
      [&]<std::int64_t Width>(std::integral_constant<std::int64_t, Width> width) {
        std::array<Carry, Width> carries = {};
        visit(width, carries);
      };
  if (panel.width() == 1) return in_registers(std::integral_constant<std::int64_t, 1>());
  if (panel.width() == few_fibers)
    return in_registers(std::integral_constant<std::int64_t, few_fibers>());
  std::array<Carry, most_fibers> carries;
  visit(panel.width(), carries);
}

}  // namespace leangrad::detail
