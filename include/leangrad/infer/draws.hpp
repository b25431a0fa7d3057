/// @file
/// What a sampler gives.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "leangrad/infer/diagnostics.hpp"

namespace leangrad::infer {

/// The draws of some chains after their warm-up. Each tensor's first axis is the chain.
struct Draws {
  /// The latent and deterministic sites, or else `x` for a density. Their second axis is the draw.
  Samples samples;
  /// For each draw, by Stan's names: `lp`, `accept_stat`, `stepsize`, `treedepth`, `n_leapfrog`,
  /// `divergent` and `energy`.
  Samples stats;
  /// The covariance that the warm-up found for the unconstrained coordinates, or its diagonal.
  Tensor inverse_mass;
  /// How often each DomainError or LinalgError ended a trajectory, in the warm-up too.
  std::map<std::string, std::int64_t> rejections;
  std::int64_t warmup_steps = 0;  ///< As in the options.
  int max_tree_depth = 0;         ///< As in the options.
  double warmup_seconds = 0;      ///< Summed over the chains.
  double sampling_seconds = 0;    ///< Summed over the chains.
  /// If so, the chains that were past their warm-up have as many draws as the slowest of them.
  bool is_cancelled = false;

  /// The draws of one site. An unknown name throws ModelError.
  Tensor operator[](std::string_view name) const;
  /// The samples, with one axis for the draws of all chains, as predict() takes them.
  Samples merged() const;
  /// How many trajectories diverged, or were rejected, after the warm-up.
  std::int64_t divergences() const;
  /// The table.
  Summary summary() const;

  /// Writes one file for each chain in CmdStan's format, and returns their paths: `fit.csv` gives
  /// `fit_1.csv` and so on. In a name, a space or punctuation becomes `_`.
  std::vector<std::string> save_csv(const std::string& path) const;
};

}  // namespace leangrad::infer
