// Finds a step along a descent direction.
#pragma once

#include <functional>
#include <optional>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// A function's value and gradient at `x`.
struct LineProbe {
  Tensor x;
  double value;
  Tensor gradient;
};

/// Evaluates the function. Outside its domain it gives nothing.
using Objective = std::function<std::optional<LineProbe>(const Tensor& x)>;

double inner_product(const Tensor& a, const Tensor& b);

/// `x + scale * direction`.
Tensor moved(const Tensor& x, double scale, const Tensor& direction);

/// A point that meets the Wolfe conditions; or else any lower point that was seen; or else nothing.
std::optional<LineProbe> line_search(const Objective& f, const LineProbe& start,
                                     const Tensor& direction, double step);

}  // namespace leangrad::detail
