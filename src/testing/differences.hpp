// Central differences of sum(cotangents * results), taken in f64 if the function allows.
#pragma once

#include <cmath>
#include <vector>

#include "testing/trial.hpp"

namespace leangrad::detail {

struct Estimate {
  double slope = 0;
  double uncertainty = 0;

  double relative_uncertainty() const { return uncertainty / std::abs(slope); }
};

class Differences {
 public:
  Differences(const Trial& trial, const Tensors& cotangents);

  /// Whether the function rounds to f32 all the same.
  bool is_single() const { return is_single_; }

  /// The largest weighted result, of this function or of the one whose pullback it is.
  double scale() const { return scale_; }

  /// The slope along `direction` in one variable, at the step that suits most functions.
  Estimate usual(std::size_t variable, const std::vector<double>& direction) const;

  /// The same at whichever step changes it least. That choice owes nothing to the pullback.
  Estimate steadiest(std::size_t variable, const std::vector<double>& direction) const;

 private:
  Estimate at_step(std::size_t variable, const std::vector<double>& direction, double step) const;
  double reach(std::size_t variable, const std::vector<double>& direction) const;

  Trial trial_;
  std::vector<std::vector<double>> weights_;
  bool is_single_;
  double scale_;
};

}  // namespace leangrad::detail
