// Runs a pointwise pullback on saved formulas, without storing them where that changes no bit.
#pragma once

#include <span>

#include "autodiff/tape/ledger.hpp"
#include "kernel/evaluate.hpp"

namespace leangrad::detail {

/// As evaluate_on_tapes(), where the first inputs are the tensors of `held`, or numbers where that
/// is null. Such an input has no view if it is a formula, and if it is expiring then so may the
/// formula's sources be.
void evaluate_on_formulas(const Call& call, std::span<Holding* const> held,
                          std::span<Tensor> outputs);

}  // namespace leangrad::detail
