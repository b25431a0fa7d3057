// Arithmetic on shapes, strides and axes, with the checks that every operation shares.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "leangrad/core/handle.hpp"

namespace leangrad::detail {

/// The most elements in a tensor, so that its bytes fit in 63 bits.
inline constexpr std::int64_t max_numel = (std::int64_t{1} << 60) - 1;

/// A set of axes, one bit each.
using AxisSet = std::uint32_t;

template <class Set>
constexpr bool contains(Set set, std::size_t member) {
  return ((set >> member) & 1U) != 0;
}

/// The element count of a shape that is known to be valid.
inline std::int64_t numel_of(const Shape& shape) {
  std::int64_t numel = 1;
  for (const std::int64_t size : shape) numel *= size;
  return numel;
}

/// The index of the element at a row-major position.
inline Shape index_of(std::int64_t position, Shape shape) {
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    position /= std::exchange(shape[axis], position % shape[axis]);
  }
  return shape;
}

/// The element count. Throws for a negative size, or if the non-zero sizes overflow.
std::int64_t checked_numel(const char* operation, const Shape& shape);

/// `axis` in [0, rank), after counting a negative one from the end.
int checked_axis(const char* operation, std::int64_t axis, int rank);

/// The same for several axes, none of which may repeat.
AxisSet checked_axes(const char* operation, const Axes& axes, int rank);

/// `index` in [0, size), after counting a negative one from the end.
std::int64_t checked_index(const char* operation, std::int64_t index, int axis, std::int64_t size);

Shape broadcast(const char* operation, const Shape& a, const Shape& b);

/// Whether `from` broadcasts to exactly `to`.
bool broadcasts_to(const Shape& from, const Shape& to);

/// The axes [begin, end) of `shape`.
Shape axes_between(const Shape& shape, int begin, int end);

/// The axes of `a`, then those of `b`.
Shape joined(const char* operation, const Shape& a, const Shape& b);

/// `shape` with a new axis, which has the number `axis`.
Shape with_axis(const char* operation, const Shape& shape, int axis, std::int64_t size);

/// The permutation that undoes `order`.
Axes inverse_of(const Axes& order);

Strides contiguous_strides(const Shape& shape);

bool is_contiguous(const Shape& shape, const Strides& strides);

/// The least and the greatest offset of an element from the first.
inline std::pair<std::int64_t, std::int64_t> reach_of(const Shape& shape, const Strides& strides) {
  std::pair<std::int64_t, std::int64_t> ends;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const std::int64_t reach = (shape[axis] - 1) * strides[axis];
    (reach < 0 ? ends.first : ends.second) += reach;
  }
  return ends;
}

/// The stride of `view` along `axis` of a space of `rank` axes that it is broadcast over.
inline std::int64_t broadcast_stride(const View& view, int axis, int rank) {
  const int own = axis - (rank - view.shape.rank());
  return own < 0 || view.shape.begin()[own] == 1 ? 0 : view.strides.begin()[own];
}

/// The shape of `view` with its zero-stride axes cut to one element.
Shape distinct_shape(const View& view);

/// The strides that show the elements of `view` in a new shape, if there are any.
std::optional<Strides> reshaped_strides(const View& view, const Shape& shape);

}  // namespace leangrad::detail
