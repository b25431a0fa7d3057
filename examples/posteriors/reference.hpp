#pragma once

#include <filesystem>
#include <string_view>

#include <leangrad/leangrad.hpp>

namespace posteriors {

/// The largest gaps from the reference moments, in Monte Carlo errors of both sides together.
struct WorstErrors {
  double of_means = 0;
  double of_deviations = 0;
};

WorstErrors worst_errors(const std::filesystem::path& root, std::string_view name,
                         const leangrad::infer::Draws& draws);

}  // namespace posteriors
