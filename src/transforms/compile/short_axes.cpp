// Vector code is slow along a last axis of two or three, and a total along it keeps a kernel apart
// from those that use it. So each index of that axis gets its own copy of the instructions, the
// total becomes an addition, and the kernels fuse into one over the other axes.
#include <algorithm>

#include "core/layout.hpp"
#include "transforms/compile/open_kernel.hpp"
#include "transforms/compile/passes.hpp"

namespace leangrad::detail {
namespace {

constexpr std::int64_t longest_unrolled = 4;
// Fewer rows are better left to straight-line code.
constexpr std::int64_t least_rows = 64;

Window column_of(Window window, std::int64_t column) {
  if (window.is_number()) return window;
  const int last = window.shape.rank() - 1;
  window.offset += column * window.strides[last];
  window.shape = axes_between(window.shape, 0, last);
  window.strides = axes_between(window.strides, 0, last);
  return window;
}

bool can_unroll(const Script& script, const Step& step) {
  if (!step.is_kernel() || step.device != cpu() || step.space.rank() < 2) return false;
  const std::int64_t columns = step.space[-1];
  const std::int64_t count = numel_of(step.space);
  const auto has_columns = [&](const Window& window) {
    return window.is_number() ||
           (!window.is_table && script.buffers[window.buffer].dtype != packed_bits);
  };
  // Totals must be contiguous.
  const auto is_writable = [&](const Window& write) {
    return has_columns(write) &&
           (write.shape[-1] == 1 || write.shape == step.space || numel_of(write.shape) == columns);
  };
  return columns > 1 && columns <= longest_unrolled && count >= least_rows * columns &&
         std::ssize(step.graph.code) * columns <= std::int64_t{most_fused_instructions} &&
         std::ssize(step.reads) + std::ssize(step.writes) <= std::int64_t{max_operands} / columns &&
         std::ranges::all_of(step.reads, has_columns) &&
         std::ranges::all_of(step.writes, is_writable);
}

bool totals_each_row(const Step& step) {
  return std::ranges::any_of(step.writes, [&](const Window& write) {
    return write.shape[-1] == 1 && numel_of(write.shape) * step.space[-1] == numel_of(step.space);
  });
}

Step unrolled(const Step& step) {
  const std::array folds = {&fn::add, &fn::mul, &fn::minimum, &fn::maximum};
  Step rows{.kind = Step::Kind::kernel,
            .dtype = step.dtype,
            .space = axes_between(step.space, 0, step.space.rank() - 1),
            .fold = step.fold};
  std::vector<std::vector<Value>> columns;
  for (std::int64_t j = 0; j < step.space[-1]; ++j) {
    columns.push_back(
        copy_values(step, std::vector(step.graph.code.size(), true), rows,
                    [&](const Window& read) { return load(rows, column_of(read, j)); }));
    copy_checks(step, columns.back(), rows);
  }
  for (const Window& write : step.writes) {
    for (std::int64_t j = 0; j < step.space[-1]; ++j) {
      const Value value = columns[j][write.value];
      if (j < write.shape[-1]) {
        rows.writes.emplace_back(column_of(write, j)).value = value;
      } else {
        Value& total = rows.writes.back().value;
        total = rows.graph.append({folds[static_cast<int>(step.fold)], {total, value}});
      }
    }
  }
  if (std::ranges::count(rows.writes, rows.space, &Window::shape) == std::ssize(rows.writes))
    rows.fold = Fold::sum;
  return rows;
}

}  // namespace

void unroll_short_axes(Script& script) {
  std::vector<Shape> spaces;
  for (const Step& step : script.steps) {
    if (can_unroll(script, step) && totals_each_row(step) &&
        std::ranges::count(spaces, step.space) == 0)
      spaces.push_back(step.space);
  }
  for (Step& step : script.steps) {
    if (std::ranges::count(spaces, step.space) == 0 || !can_unroll(script, step)) continue;
    for (const auto* windows : {&step.reads, &step.writes}) {
      for (const Window& window : *windows) {
        if (!window.is_number() && step.fold != Fold::sum)
          script.buffers[window.buffer].is_compared = true;
      }
    }
    step = unrolled(step);
  }
}

}  // namespace leangrad::detail
