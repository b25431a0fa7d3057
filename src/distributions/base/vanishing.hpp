// A parameter at its bound can leave a value without mass, as a rate of 0 does the count 1. The
// logarithm of that mass has no slope to pass on, yet a mixture of such laws has one.
#pragma once

#include <span>

#include "distributions/base/law.hpp"
#include "kernel/program.hpp"

namespace leangrad::detail {

/// What one element adds to each sum of a Vanishing, given its log-probability, and its `mass`
/// where that is zero.
std::array<Expr, 4> vanishing_terms(Expr log_prob, Expr mass);

/// Applies a program of those terms, and sums them.
Vanishing vanishing_sums(const Program& terms, std::span<const Argument> arguments,
                         const Extent& extent);

/// The sums for a law that can compute its masses without logarithms.
Vanishing vanishing_of(const Batch& batch, const Tensor& x, const Tensor& mass,
                       const Extent& extent);

/// Zero, with the first two derivatives of the probability of `x`, in units of e^log_unit, where
/// its `log_prob` is -inf. It is undefined if there are none.
Tensor vanished_share(const Batch& batch, const Tensor& x, const Tensor& log_prob,
                      const Operand& log_unit);

/// The probability of `x`, with its derivatives even where it is zero.
Tensor mass_of(const Batch& batch, const Tensor& x);

/// vanished_share() for a tail, which gets its derivatives from the other one.
Tensor vanished_tail(const Tensor& log_tail, const Tensor& log_other, const Tensor& log_unit);

}  // namespace leangrad::detail
