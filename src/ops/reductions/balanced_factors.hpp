// Keeps the derivatives of a product from overflowing or underflowing on their way to a result that
// fits. They are made of partial products, which can be out of range when the whole is not.
#pragma once

#include <optional>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// Factors in f64, each divided by the power of two that keeps their running product near 1.
/// Scaling by those is exact, so no result that was in range changes.
struct BalancedFactors {
  Tensor totals;     // The running sums of the exponents. All may be 0 if none is needed.
  Tensor exponents;  // Constant, as the totals are. A zero, an infinity or NaN has 0.
  Tensor fractions;  // x / 2^exponents
};

/// It gives nothing if it can see that all the exponents are 0. It cannot where that would wait for
/// a GPU, or read a tensor that compile() is recording.
std::optional<BalancedFactors> balance(const Tensor& x, int axis);

/// x 2^exponent, also where 2^exponent alone is just out of range. Exponents of 0 cost little.
Tensor times_power_of_two(const Tensor& x, const Tensor& exponent);

}  // namespace leangrad::detail
