// Keeps a running product from overflowing or underflowing on its way to a result that fits.
#pragma once

#include "ops/reductions/reduction.hpp"

namespace leangrad::detail {

/// False if every product of some of the factors on the reduced axes is a normal number. It is true
/// where finding out would wait for a GPU, or read a tensor that compile() is recording.
bool may_leave_range(const Tensor& x, const Reduction& over);

/// Factors in f64, each divided by the power of two that keeps their running product near 1.
/// Scaling by those is exact, so no result that was in range changes.
struct BalancedFactors {
  BalancedFactors(const Tensor& x, int axis);

  Tensor totals;     // The running sums of the exponents.
  Tensor exponents;  // Constant, as the totals are. A zero, an infinity or NaN has 0.
  Tensor fractions;  // x / 2^exponents
};

/// x 2^exponent, also where 2^exponent alone is just out of range.
Tensor times_power_of_two(const Tensor& x, const Tensor& exponent);

}  // namespace leangrad::detail
