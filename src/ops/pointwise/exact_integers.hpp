// A fused function computes in one type, and f64 holds integers only up to 2^53.
#pragma once

#include <span>

#include "kernel/ir/graph.hpp"
#include "leangrad/core/operand.hpp"

namespace leangrad::detail {

/// If these arguments make `graph` compute in floating point, adds a check wherever the rounding of
/// a large integer would be more than that: in a comparison, a difference or a result.
void require_exact_integers(Graph& graph, std::span<const Argument> arguments);

}  // namespace leangrad::detail
