#include "core/layout.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace leangrad::detail {

std::int64_t checked_numel(const char* operation, const Shape& shape) {
  std::int64_t product = 1;
  bool empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0) fail<ShapeError>(operation, "sizes must not be negative, got shape ", shape);
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, size, &product) || product > max_numel) {
      fail<ShapeError>(operation,
                       "the element count must be below 2^60, but it overflows for shape ", shape);
    }
  }
  return empty ? 0 : product;
}

int checked_axis(const char* operation, std::int64_t axis, int rank) {
  if (rank == 0) fail<ShapeError>(operation, "a tensor of rank 0 has no axes, got axis ", axis);
  if (axis < -rank || axis >= rank) {
    fail<ShapeError>(operation, "the axis must be in [", -rank, ", ", rank - 1, "], got ", axis);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

AxisSet checked_axes(const char* operation, const Axes& axes, int rank) {
  AxisSet set = 0;
  for (const std::int64_t given : axes) {
    const int axis = checked_axis(operation, given, rank);
    if (contains(set, axis)) fail<ShapeError>(operation, "axes must not repeat, got ", axes);
    set |= 1U << axis;
  }
  return set;
}

std::int64_t checked_index(const char* operation, std::int64_t index, int axis, std::int64_t size) {
  if (index < -size || index >= size) {
    fail<ShapeError>(operation, "index ", index, " is out of range for axis ", axis, " of size ",
                     size);
  }
  return index < 0 ? index + size : index;
}

Shape broadcast(const char* operation, const Shape& a, const Shape& b) {
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape result = a.rank() < b.rank() ? b : a;
  for (int axis = -shorter.rank(); axis < 0; ++axis) {
    if (result[axis] == 1) {
      result[axis] = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != result[axis]) {
      fail<ShapeError>(operation, "shapes must broadcast together, got ", a, " and ", b);
    }
  }
  checked_numel(operation, result);
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  if (from.rank() > to.rank()) return false;
  return std::equal(from.begin(), from.end(), to.end() - from.rank(),
                    [](std::int64_t own, std::int64_t size) { return own == 1 || own == size; });
}

Shape axes_between(const Shape& shape, int begin, int end) {
  Shape part;
  for (int axis = begin; axis < end; ++axis) part.push_back(shape[axis]);
  return part;
}

Shape joined(const char* operation, const Shape& a, const Shape& b) {
  if (a.rank() + b.rank() > max_rank) {
    fail<ShapeError>(operation, "the rank must be at most ", max_rank, ", got ",
                     a.rank() + b.rank());
  }
  Shape result = a;
  for (const std::int64_t size : b) result.push_back(size);
  return result;
}

Shape with_axis(const char* operation, const Shape& shape, int axis, std::int64_t size) {
  return joined(operation, joined(operation, axes_between(shape, 0, axis), size),
                axes_between(shape, axis, shape.rank()));
}

Axes inverse_of(const Axes& order) {
  Axes inverse = order;
  for (int axis = 0; axis < order.rank(); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

Strides contiguous_strides(const Shape& shape) {
  Strides strides = shape;
  std::int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

bool is_contiguous(const Shape& shape, const Strides& strides) {
  std::int64_t expected = 1;
  bool in_order = true;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    in_order = in_order && (shape[axis] == 1 || strides[axis] == expected);
    expected *= shape[axis];
  }
  return in_order || expected == 0;
}

Shape distinct_shape(const View& view) {
  Shape shape = view.shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (view.strides[axis] == 0 && shape[axis] > 1) shape[axis] = 1;
  }
  return shape;
}

std::optional<Strides> reshaped_strides(const View& view, const Shape& shape) {
  if (view.contiguous) return contiguous_strides(shape);

  // From the back, new axes divide up runs of old axes that are evenly spaced in memory.
  Strides strides = shape;
  int old_axis = view.shape.rank() - 1;
  std::int64_t run = 1;
  std::int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    for (; run % shape[axis] != 0; --old_axis) {
      if (view.shape[old_axis] == 1) continue;
      if (run == 1) stride = view.strides[old_axis];
      if (view.strides[old_axis] != stride * run) return std::nullopt;
      run *= view.shape[old_axis];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    run /= shape[axis];
  }
  return strides;
}

}  // namespace leangrad::detail
