// The rules for views. Their callers have checked the arguments.
//
// A view of an expansion is recorded as the expansion of a view. So an expansion always feeds the
// next computation directly, and that sums its gradient without storing it at full size.
#pragma once

#include <cstdint>
#include <vector>

#include "leangrad/autodiff/gradients.hpp"

namespace leangrad::detail {

struct Node;

Tensor expand_to(const Tensor& x, const Shape& shape);

/// The tensor that `x` was expanded from, with the rank of `x`. It is undefined unless `x` is
/// tracked, and is an expansion on each of its tapes.
Tensor unexpanded(const View& view, const TapeRef* ref);
inline Tensor unexpanded(const Tensor& x) {
  return unexpanded(*Access::view(x), Access::tape_ref(x));
}

/// A view if the strides allow one, and otherwise a copy.
Tensor reshape_to(const char* name, const Tensor& x, const Shape& shape);

/// Axis i of the result is axis `order[i]` of `x`.
Tensor permute_axes(const char* name, const Tensor& x, const Axes& order);
Tensor swap_axes(const char* name, const Tensor& x, int a, int b);
Tensor move_axis(const char* name, const Tensor& x, int from, int to);

Tensor slice_at(const char* name, const Tensor& x, const SlicePosition& position,
                std::int64_t count);

/// One index of an axis, without that axis.
Tensor select_at(const Tensor& x, int axis, std::int64_t index);

/// A part of a tensor: some slices of it, one after another, once it has been reshaped.
struct Part {
  struct Slice {
    SlicePosition position;
    std::int64_t count;
  };
  Shape shape;
  std::vector<Slice> slices;

  Tensor of(const Tensor& whole) const;
};

/// Restates the gradient of a part of a view as that of a part of what it views. Otherwise a loop
/// that makes the view anew each time would fill a whole cotangent each time.
void look_through_views(Node*& node, Part& part, Tensor& gradient);

}  // namespace leangrad::detail
