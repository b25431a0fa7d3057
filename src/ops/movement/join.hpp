#pragma once

#include <cstdint>
#include <vector>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

using Offsets = std::vector<std::int64_t>;

/// Where pieces go in a new tensor. A piece that lacks the axis takes one index of it.
struct Placement {
  const char* name;
  const Shape& shape;
  DType dtype;
  int axis;
  const Offsets& begins;
  double fill = 0;  // What lies between the pieces.
};

Tensor join(const Placement& placement, const std::vector<Tensor>& pieces);

}  // namespace leangrad::detail
