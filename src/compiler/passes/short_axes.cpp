// Vector code is slow along a last axis of two or three, and a total along it keeps a kernel apart
// from those that use it. So each index of that axis gets its own copy of the instructions, the
// total becomes an addition, and the kernels fuse into one over the other axes.
#include <algorithm>
#include <utility>

#include "compiler/passes/open_kernel.hpp"
#include "compiler/passes/passes.hpp"
#include "core/layout.hpp"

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
  // The totals of an f32 kernel are kept in f64, which its instructions are not.
  if (!step.is_kernel() || step.device != cpu() || step.dtype == f32 || step.space.rank() < 2)
    return false;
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
        total = rows.graph.append({&function_of(step.fold), {total, value}});
      }
    }
  }
  if (std::ranges::count(rows.writes, rows.space, &Window::shape) == std::ssize(rows.writes))
    rows.fold = Fold::sum;
  return rows;
}

// Whether a window is one whole column of its buffer, taken as rows of this length.
bool is_column(const Window& window, const Buffer& buffer, std::int64_t columns) {
  Strides strides = contiguous_strides(window.shape);
  for (int axis = 0; axis < strides.rank(); ++axis) strides[axis] *= columns;
  return !window.is_table && window.offset < columns && window.strides == strides &&
         numel_of(window.shape) * columns == numel_of(buffer.shape);
}

// An array that is only ever used column by column becomes one contiguous array for each.
void split_into_columns(Script& script) {
  std::vector<std::vector<Window*>> uses(script.buffers.size());
  std::vector<bool> must_stay(script.buffers.size());
  for (const Window& result : script.results) must_stay[result.buffer] = true;
  for (Step& step : script.steps) {
    for (auto* windows : {&step.reads, &step.writes}) {
      for (Window& window : *windows) {
        if (window.is_number()) continue;
        uses[window.buffer].push_back(&window);
        if (!step.is_kernel() || numel_of(window.shape) < least_rows)
          must_stay[window.buffer] = true;
      }
    }
  }
  for (std::size_t whole = 0; whole < uses.size(); ++whole) {
    Buffer buffer = script.buffers[whole];
    if (must_stay[whole] || uses[whole].empty() || buffer.origin != Buffer::Origin::computed ||
        buffer.dtype == packed_bits)
      continue;
    const Shape rows = uses[whole][0]->shape;
    const std::int64_t columns = numel_of(buffer.shape) / numel_of(rows);
    if (columns < 2 || columns > longest_unrolled ||
        !std::ranges::all_of(uses[whole],
                             [&](const Window* each) { return is_column(*each, buffer, columns); }))
      continue;
    for (Window* window : uses[whole]) {
      window->buffer =
          script.buffers.size() + static_cast<std::size_t>(std::exchange(window->offset, 0));
      window->strides = contiguous_strides(window->shape);
    }
    buffer.shape = rows;
    script.buffers.insert(script.buffers.end(), static_cast<std::size_t>(columns), buffer);
  }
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
  if (!spaces.empty()) split_into_columns(script);
}

}  // namespace leangrad::detail
