// Finite differences check one cotangent at one point. These cheap tests cover the rest.
#pragma once

#include <string>
#include <vector>

#include "testing/trial.hpp"

namespace leangrad::detail {

/// Cotangents for which a pullback is to be compared with finite differences.
struct Suspect {
  std::string description;
  Tensors cotangents;
};

/// Those for which `pullback` does not act as one linear map. It gave `gradients` for `weights`.
std::vector<Suspect> nonlinear_cotangents(const Pullback& pullback, const Tensors& weights,
                                          const Tensors& gradients, double tolerance);

/// Whether `pullback` gives other `gradients` once the function has been recorded somewhere else.
bool is_disturbed_by_another_call(const Trial& trial, const Pullback& pullback,
                                  const Tensors& weights, const Tensors& gradients,
                                  double tolerance);

/// Whether the function gives other `results` on untracked, contiguous arguments.
bool differs_from_plain_call(const Trial& trial, const Tensors& results, double tolerance);

}  // namespace leangrad::detail
