#pragma once

#include <cstddef>
#include <limits>

#include "kernel/ir/graph.hpp"

namespace leangrad::detail {

struct SimplifyOptions {
  OperandSet booleans = 0;  // The inputs that are known to be 0 or 1.

  /// The instructions before this one keep their values, as a caller's arithmetic must. The rest
  /// are the library's own formulas, which may change in the sign of a zero, in the rounding of a
  /// constant, and in where a product with a small power of two overflows.
  std::size_t first_loose = std::numeric_limits<std::size_t>::max();
};

/// The same function with constants folded, identities applied, and repeated and dead work removed.
/// Inputs and outputs keep their positions, and only a check that cannot fail is dropped. The sign
/// of a zero from mul0 is never fixed.
Graph simplify(const Graph& graph, const SimplifyOptions& options = {});

}  // namespace leangrad::detail
