// Steps that write a part of a buffer. Each is a pass over memory that no kernel can join.
#pragma once

#include <algorithm>
#include <vector>

#include "compiler/script/script.hpp"
#include "core/layout.hpp"

namespace leangrad::detail {

/// Each margin is a step of its own, which a smaller array would not repay.
inline constexpr std::int64_t least_moved_elements = 256;

/// A part that is most of its buffer keeps little more than itself alive.
inline bool is_most_of(const Shape& part, const Shape& whole) {
  return 4 * numel_of(part) >= 3 * numel_of(whole) && numel_of(part) >= least_moved_elements;
}

inline bool is_copy(const Step& step) {
  return step.is_kernel() && step.program.get() == &identity_program();
}

/// Whether a window's axes are those of its buffer, each perhaps with fewer indices.
inline bool is_box(const Window& window, const Shape& whole) {
  if (window.shape.rank() != whole.rank() || window.offset < 0) return false;
  const Shape first = index_of(window.offset, whole);
  const Strides strides = contiguous_strides(whole);
  for (int axis = 0; axis < whole.rank(); ++axis) {
    const bool is_step = window.shape[axis] == 1 || window.strides[axis] == strides[axis];
    if (!is_step || first[axis] + window.shape[axis] > whole[axis]) return false;
  }
  return true;
}

inline Window box_at(Window whole, const Shape& first, const Shape& shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) whole.offset += first[axis] * whole.strides[axis];
  whole.shape = shape;
  return whole;
}

/// The steps that read and write each buffer.
struct BufferUsers {
  explicit BufferUsers(const Script& script)
      : readers(script.buffers.size()), writers(readers), is_result(readers.size()) {
    for (std::size_t i = 0; i < script.steps.size(); ++i) {
      for (const Window& read : script.steps[i].reads) {
        if (!read.is_number()) readers[read.buffer].push_back(i);
      }
      for (const Window& write : script.steps[i].writes) writers[write.buffer].push_back(i);
    }
    for (const Window& result : script.results) is_result[result.buffer] = true;
  }

  std::vector<std::vector<std::size_t>> readers, writers;
  std::vector<bool> is_result;
};

/// Whether any kernel writes most of a buffer, but not all.
inline bool writes_large_parts(const Script& script) {
  return std::ranges::any_of(script.steps, [&](const Step& step) {
    if (!step.is_kernel() || step.writes.empty()) return false;
    const Shape &part = step.writes[0].shape, &whole = script.buffers[step.writes[0].buffer].shape;
    return is_most_of(part, whole) && numel_of(part) < numel_of(whole);
  });
}

}  // namespace leangrad::detail
