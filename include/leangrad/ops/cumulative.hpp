/// @file
/// Running reductions along one axis.
///
/// The result has the shape of `x`, and its element `i` covers the elements 0 to `i`. For f32 the
/// running value is kept in f64. A negative axis counts from the end, and one that is out of range
/// throws ShapeError.
#pragma once

#include <cstdint>

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// Running sums along an axis. Booleans are counted in i64. It saves nothing.
Tensor cumsum(const Tensor& x, std::int64_t axis);

/// Running products along an axis. It saves `x`. The backward pass never divides by an element, so
/// its derivatives are right at zeros.
Tensor cumprod(const Tensor& x, std::int64_t axis);

/// `log(cumsum(exp(x)))` along an axis, without overflow. Integers give f64. It saves `x`.
Tensor logcumsumexp(const Tensor& x, std::int64_t axis);

}  // namespace leangrad
