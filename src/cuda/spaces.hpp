// Describes the axes of views to a kernel.
#pragma once

#include <array>

#include "core/layout.hpp"
#include "cuda/device/arrays.hpp"

namespace leangrad::detail::gpu {

template <int Arrays>
constexpr Space<Arrays> one_point{1, 0, {}, {}};

/// Adds an inner axis. If it continues the last one in every array, they become one.
template <int Arrays>
void add_axis(Space<Arrays>& space, Index size, const typename Space<Arrays>::Offsets& strides) {
  if (size == 1) return;
  space.count *= size;
  bool continues = space.rank > 0;
  for (int i = 0; continues && i < Arrays; ++i)
    continues = space.strides[space.rank - 1][i] == strides[i] * size;
  if (!continues) space.sizes[space.rank++] = 1;
  space.sizes[space.rank - 1] *= size;
  space.strides[space.rank - 1] = strides;
}

/// All the axes of `shape`, over which the views broadcast.
template <class... Views>
Space<sizeof...(Views)> space_of(const Shape& shape, const Views&... views) {
  auto space = one_point<sizeof...(Views)>;
  for (int axis = 0; axis < shape.rank(); ++axis)
    add_axis(space, shape[axis], {broadcast_stride(views, axis, shape.rank())...});
  return space;
}

/// The same without one axis, which the fibers run along.
template <class... Views>
Fibers<sizeof...(Views)> fibers_of(Shape shape, int axis, const Views&... views) {
  const Index length = std::exchange(shape[axis], 1);
  return {space_of(shape, views...), length, {broadcast_stride(views, axis, shape.rank())...}};
}

}  // namespace leangrad::detail::gpu
