// The linear rules that the tape itself needs. Their callers have checked the arguments.
#pragma once

#include <cstdint>

#include "core/layout.hpp"
#include "leangrad/autodiff/gradients.hpp"

namespace leangrad::detail {

/// One untracked element, broadcast.
Tensor filled(const Shape& shape, double value, DType dtype, Device device = cpu());

Tensor expand_to(const Tensor& x, const Shape& shape);

/// A view if the strides allow one, and otherwise a copy.
Tensor reshape_to(const char* name, const Tensor& x, const Shape& shape);

/// Axis i of the result is axis `order[i]` of `x`.
Tensor permute_axes(const char* name, const Tensor& x, const Axes& order);
Tensor swap_axes(const char* name, const Tensor& x, int a, int b);

Tensor slice_at(const char* name, const Tensor& x, const SlicePosition& position,
                std::int64_t count);

/// One index of an axis, without that axis.
Tensor select_at(const Tensor& x, int axis, std::int64_t index);

/// `x` where `lowest <= column - row <= highest` in its last two axes, and zero elsewhere.
Tensor band(const char* name, const Tensor& x, std::int64_t lowest, std::int64_t highest);

/// The sums over `axes`, divided by `divisor`, as `dtype` in `shape`, which may drop those axes.
struct Summation {
  const char* name;
  AxisSet axes;
  const Shape& shape;
  DType dtype;
  double divisor = 1;
};
Tensor sum_over(const Tensor& x, const Summation& summation);

/// Sums and casts to a shape that broadcasts to that of `x`.
Tensor sum_to(const char* name, const Tensor& x, const Shape& shape, DType dtype);

/// `total += term`, in the buffer of either if nothing else holds it. If it throws, neither
/// changes.
void add_to(Tensor& total, Tensor& term);

/// The same for one slice of `total`, which has `shape` or is undefined and stands for zeros.
void add_slice_to(Tensor& total, const Shape& shape, const SlicePosition& position,
                  const Tensor& term);

}  // namespace leangrad::detail
