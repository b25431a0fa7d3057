// The data for a logistic regression, from a file or generated.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <leangrad/core/tensor.hpp>

/// The rows that have every predictor.
struct RegressionData {
  std::vector<std::string> names;  ///< Of the predictors.
  leangrad::Tensor predictors;     ///< Rows by predictors.
  leangrad::Tensor response;       ///< 0, 1, or NaN where it is missing.
  leangrad::Device device = {};    // Where to fit it.
};

/// Reads what the command line names, and prints what was used and what was left out.
/// It gives nothing if the command line asks for help, and throws if the data cannot be fitted.
std::optional<RegressionData> load_data(const std::vector<std::string>& arguments);
