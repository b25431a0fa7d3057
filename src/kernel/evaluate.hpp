// Runs a pointwise program into new, untracked tensors.
#pragma once

#include <span>

#include "kernel/program.hpp"
#include "leangrad/core/operand.hpp"

namespace leangrad::detail {

/// One output of a call. Where its shape is smaller than the call's space, it gets sums.
struct ResultType {
  const Shape* shape;
  DType dtype;
};

struct Call {
  const char* operation;
  const Program* program;
  DType dtype;  // What it computes in.
  const Shape& space;
  std::span<const Argument> inputs;
  std::span<const ResultType> results;
  Device device;
};

/// Along an axis on which every input is broadcast, the results are broadcast too. The only result
/// may take the buffer out of an expiring input; if this throws, that input is unchanged.
void evaluate(const Call& call, std::span<Tensor> outputs);

/// A contiguous copy.
Tensor materialise(const char* operation, const View& view);

/// A copy in a buffer of its own, still broadcast wherever `view` is.
Tensor compact(const char* operation, const View& view, DType dtype);

}  // namespace leangrad::detail
