// Applies a pointwise program to users' operands: broadcasts them, promotes them and records it.
#pragma once

#include <array>
#include <span>

#include "kernel/program.hpp"
#include "leangrad/core/operand.hpp"

namespace leangrad::detail {

struct PointwiseCall {
  const Program& program;
  std::span<const Argument> arguments;
  const char* operation = program.name();
  const Shape* summed_shape = nullptr;  // Set to sum each output to a shape that broadcasts to it.
  const Shape* least_shape = nullptr;   // A shape that takes part in the broadcast.
  bool exact_integers = false;          // Whether i64 beside f32 makes it compute in f64.
};

/// An expiring argument is left undefined, unless this throws.
void pointwise(const PointwiseCall& call, std::span<Tensor> outputs);

inline Tensor pointwise(const PointwiseCall& call) {
  Tensor output;
  pointwise(call, {&output, 1});
  return output;
}

/// Applies a program with one output, and sums that to `shape`.
template <class... Operands>
Tensor pointwise_sum(const char* name, const Program& program, const Shape& shape,
                     const Operands&... operands) {
  const std::array arguments{argument_of(name, Operand(operands))...};
  return pointwise({program, arguments, name, &shape});
}

/// Applies a program with one output to tensors and numbers.
template <class... Operands>
Tensor pointwise(const Program& program, Operands&&... operands) {
  const std::array arguments{
      argument_of(program.name(), Operand(std::forward<Operands>(operands)))...};
  return pointwise({program, arguments});
}

}  // namespace leangrad::detail
