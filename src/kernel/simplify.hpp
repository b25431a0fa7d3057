#pragma once

#include "kernel/graph.hpp"

namespace leangrad::detail {

/// The same function with constants folded, identities applied, and repeated and dead work removed.
/// Inputs and outputs keep their positions, and only a check that cannot fail is dropped. Results
/// change only in the sign of a zero, or in where a product with a power of two overflows.
/// `booleans` are the inputs that are known to be 0 or 1.
Graph simplify(const Graph& graph, OperandSet booleans = 0);

}  // namespace leangrad::detail
