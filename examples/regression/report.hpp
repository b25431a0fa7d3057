// Judges a fit, and prints it.
#pragma once

#include <string>
#include <vector>

#include <leangrad/optim/lbfgs.hpp>

/// The inverse of the Hessian. It throws, with the cause, unless `best` is a true minimum.
leangrad::Tensor covariance_at(const leangrad::optim::Minimum& best,
                               const leangrad::Tensor& hessian);

/// Prints a row for the intercept and for each predictor, to six digits.
void print_estimates(const std::vector<std::string>& predictors,
                     const leangrad::Tensor& coefficients, const leangrad::Tensor& errors);
