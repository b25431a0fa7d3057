// A step of a stream that stands for a whole matrix operation.
#pragma once

#include <cstddef>
#include <span>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// Its outputs are consecutive nodes. It refers to storage that its stream holds.
class MatrixRule {
 public:
  virtual ~MatrixRule() = default;

  /// Adds to the adjoints of its operands, given those of its outputs.
  virtual void backward(std::span<const double> outputs, double* nodes) const = 0;
  /// Gives the tangents of its outputs, from those of its operands.
  virtual Tensor forward(const double* nodes) const = 0;

  const char* name = nullptr;
  std::size_t outputs = 0;
  std::size_t saved_bytes = 0;
  std::size_t own_bytes = 0;
};

}  // namespace leangrad::detail
