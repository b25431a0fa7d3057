/// @file
/// Running reductions along one axis. They carry f32 in f64.
#pragma once

#include <cstdint>

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// Running sums. Booleans are counted in i64.
Tensor cumsum(const Tensor& x, std::int64_t axis);

/// Running products. Their derivatives are right where elements are zero.
Tensor cumprod(const Tensor& x, std::int64_t axis);

/// `log(cumsum(exp(x)))`, which never overflows.
Tensor logcumsumexp(const Tensor& x, std::int64_t axis);

}  // namespace leangrad
