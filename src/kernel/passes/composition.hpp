// Joins pointwise programs into one, in which each value has the bits that it had in its own.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/small_vector.hpp"
#include "kernel/program.hpp"
#include "leangrad/core/operand.hpp"

namespace leangrad::detail {

/// Nothing is simplified. Only work that is repeated to the letter is done once.
class Composition {
 public:
  struct Result {
    std::shared_ptr<const Program> program;
    SmallVector<Argument> inputs;
  };

  /// The value of a tensor or a number, which must outlive the result.
  Value input(const Argument& argument);

  /// Appends a graph in primitives, and returns its outputs. Its checks are left out.
  SmallVector<Value> append(const Graph& graph, std::span<const Value> inputs);

  Result finish(std::span<const Value> outputs) const;

 private:
  Graph graph_;
  SmallVector<Argument> arguments_;
  SmallVector<Value> argument_values_;
};

}  // namespace leangrad::detail
