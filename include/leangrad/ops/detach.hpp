/// @file
/// Stops a gradient.
#pragma once

#include "leangrad/core/tensor.hpp"
#include "leangrad/kernel/expr.hpp"

namespace leangrad {

/// `x` as a constant: no gradient flows back through the result, on any tape. It shares the storage
/// of `x`.
Tensor detach(const Tensor& x);

/// Inside fuse(), the same value with every derivative zero.
Expr detach(Expr x);

/// A number has no gradient to stop.
template <Number T>
T detach(T x) {
  return x;
}

}  // namespace leangrad
