// Settles a fit, and prints it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <leangrad/core/tensor.hpp>

/// A maximum-likelihood estimate.
struct Estimate {
  leangrad::Tensor weights;     ///< The minimum of the loss.
  leangrad::Tensor covariance;  ///< The inverse of the Hessian there.
};

/// Takes Newton steps from near a minimum until they vanish. It throws if they never do.
///
/// A small gradient proves nothing: where the classes are separated it fades too, but a Newton
/// step stays long.
Estimate settle(const std::function<leangrad::Tensor(const leangrad::Tensor&)>& loss,
                leangrad::Tensor weights);

/// Prints a row for the intercept and for each predictor, to six digits.
void print_estimates(const std::vector<std::string>& predictors,
                     const leangrad::Tensor& coefficients, const leangrad::Tensor& errors);
