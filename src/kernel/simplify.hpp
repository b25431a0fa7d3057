#pragma once

#include "kernel/graph.hpp"

namespace leangrad::detail {

/// The same function with constants folded, identities applied, and repeated and dead work removed.
/// Inputs, outputs and checks keep their positions. Results change only in the sign of a zero, or
/// in where a product with a power of two overflows.
Graph simplify(const Graph& graph);

}  // namespace leangrad::detail
