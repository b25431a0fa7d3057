// Many processors take tens of times as long over a product with a subnormal number. Rules whose
// results underflow in ordinary use flush them, which leaves the floating-point mode alone.
#pragma once

#include <limits>

#include "kernel/ir/function.hpp"

namespace leangrad::detail {

namespace fn {
/// a, or 0 where |a| < b. It stands for a rounding, so its derivative is 1 everywhere.
extern const Function flush;
}  // namespace fn

constexpr double least_normal(DType dtype) {
  return dtype == f32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
}

}  // namespace leangrad::detail
