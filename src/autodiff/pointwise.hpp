// Applies a pointwise program to users' operands: broadcasts them, promotes them and records it.
#pragma once

#include <array>
#include <span>

#include "kernel/program.hpp"
#include "leangrad/core/operand.hpp"

namespace leangrad::detail {

inline constexpr int every_axis = -1;

struct PointwiseCall {
  const Program& program;
  std::span<const Argument> arguments;
  const char* operation = program.name();
  int summed_axes = 0;  // This many last axes are summed to size 1, or with `every_axis` to rank 0.
  const Shape* least_shape = nullptr;  // A shape that takes part in the broadcast.
};

/// An expiring argument is left undefined, unless this throws.
void pointwise(const PointwiseCall& call, std::span<Tensor> outputs);

inline Tensor pointwise(const PointwiseCall& call) {
  Tensor output;
  pointwise(call, {&output, 1});
  return output;
}

/// Applies a program with one output to tensors and numbers.
template <class... Operands>
Tensor pointwise(const Program& program, Operands&&... operands) {
  const std::array arguments{
      argument_of(program.name(), Operand(std::forward<Operands>(operands)))...};
  return pointwise({program, arguments});
}

}  // namespace leangrad::detail
