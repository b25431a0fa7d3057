// Takes what does not change along the loop out of a sum: sum(u v + w) = u sum(v) + n w.
#pragma once

#include <vector>

#include "kernel/ir/graph.hpp"

namespace leangrad::detail {

struct FactoredSums {
  std::vector<Value> summands;  // What the loop must still add up.
  std::vector<Value> totals;    // A new input for the sum of each summand.
  Value count;                  // A new input for the number of elements.
  std::vector<Value> results;   // The sum of each term, from those inputs and invariant values.
  std::vector<Value>
      doubts;  // Each is true where two sums cancel, so that rounding is all that is left.
};

/// Extends `graph` with the sums of `terms`. `stored` are the loop's other outputs.
FactoredSums factor_sums(Graph& graph, const std::vector<bool>& invariant,
                         const std::vector<Value>& terms, const std::vector<Value>& stored);

}  // namespace leangrad::detail
