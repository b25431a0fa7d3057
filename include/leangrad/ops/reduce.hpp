/// @file
/// Reductions over all axes, one axis or several.
#pragma once

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// How a reduction shapes its result.
struct ReduceOptions {
  bool keepdim = false;  ///< Whether the reduced axes stay, with size 1.
};

/// The sum of all elements. Booleans are counted in i64, and f32 is added up in f64.
Tensor sum(const Tensor& x);
/// The sums over some axes.
Tensor sum(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

/// The mean of all elements. It is NaN if there are none, and f64 for integers and booleans.
Tensor mean(const Tensor& x);
/// The means over some axes.
Tensor mean(const Tensor& x, const Axes& axes, const ReduceOptions& options = {});

}  // namespace leangrad
