// Chooses the live tensors that a saved tensor is to be computed from.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "autodiff/tape/ledger.hpp"
#include "autodiff/tape/lineage.hpp"
#include "kernel/passes/composition.hpp"

namespace leangrad::detail {

/// A program, and its inputs, whose views `sources` keeps alive.
struct FoundFormula : Composition::Result {
  int work;
  std::vector<Tensor> sources;
};

/// The best formula for the buffer of `view`, if it has one that is cheap to compute, and that adds
/// to the ledger at most 1% more than `view` would.
std::optional<FoundFormula> find_formula(const View& view, const Lineage& lineage,
                                         const Ledger& ledger);

}  // namespace leangrad::detail
