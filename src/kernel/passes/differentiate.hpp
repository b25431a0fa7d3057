#pragma once

#include "kernel/ir/graph.hpp"

namespace leangrad::detail {

/// Where the cotangents of the outputs come from.
enum class Seed {
  inputs,  // One more input for each differentiable output.
  one,     // The constant 1, which gives partial derivatives.
};

/// One simplified graph for the outputs of `graph`, then the cotangent of each input in `needed`.
Graph differentiate(const Graph& graph, OperandSet needed, OperandSet differentiable, Seed seed);

}  // namespace leangrad::detail
