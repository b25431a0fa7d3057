// The axes and shapes of one reduction.
#pragma once

#include "core/layout.hpp"
#include "leangrad/ops/reduce.hpp"

namespace leangrad::detail {

struct Reduction {
  /// Over every axis.
  Reduction(const char* operation, const Tensor& x)
      : Reduction(operation, view_of(operation, x).shape,
                  (1U << view_of(operation, x).shape.rank()) - 1, false) {}

  Reduction(const char* operation, const Tensor& x, const Axes& over, bool keepdim)
      : Reduction(operation, view_of(operation, x).shape,
                  checked_axes(operation, over, view_of(operation, x).shape.rank()), keepdim) {}

  const char* name;
  AxisSet axes;
  Shape kept;              // With size 1 on the reduced axes.
  Shape shape;             // Of the result.
  std::int64_t count = 1;  // The elements behind each result.

 private:
  Reduction(const char* operation, const Shape& input, AxisSet over, bool keepdim)
      : name(operation), axes(over) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      const bool reduced = contains(axes, axis);
      if (reduced) count *= input[axis];
      kept.push_back(reduced ? 1 : input[axis]);
      if (keepdim || !reduced) shape.push_back(kept[axis]);
    }
  }
};

}  // namespace leangrad::detail
