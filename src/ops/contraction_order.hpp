// Chooses the order in which einsum contracts its operands, two at a time.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ops/einsum_equation.hpp"

namespace leangrad::detail {

/// Multiplies two operands, and sums over their labels that are not `kept`. The result takes the
/// place of the left one.
struct Contraction {
  std::size_t left, right;
  LabelSet kept;
};

/// Contractions that leave only one operand. An order costs its multiplications, and a multiple of
/// the elements that it stores. Up to eight operands get the cheapest, and more get a greedy one.
///
/// Each label must be in the result or in several operands. Throws ShapeError if an intermediate
/// would be too large for a tensor.
std::vector<Contraction> contraction_order(const Equation& equation,
                                           std::span<const LabelSet> operands);

}  // namespace leangrad::detail
