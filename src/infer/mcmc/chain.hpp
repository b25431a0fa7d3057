// One Markov chain: its start, its warm-up and its draws.
#pragma once

#include <array>

#include "infer/mcmc/trajectory.hpp"

namespace leangrad::detail {

/// Nesterov's dual averaging, with the constants of Hoffman and Gelman (2014).
class StepSizeTuner {
 public:
  explicit StepSizeTuner(double step_size);

  /// The next to try, after one whose acceptance fell this far short of the target.
  double next(double shortfall);
  double best() const;

 private:
  double centre_;
  double count_ = 0;
  double mean_shortfall_ = 0;
  double mean_log_size_;
};

class MarkovChain {
 public:
  static constexpr std::array stat_names = {"lp",         "accept_stat", "stepsize", "treedepth",
                                            "n_leapfrog", "divergent",   "energy"};

  MarkovChain(const HostDensity& density, std::size_t size, const infer::NUTSOptions& options,
              std::uint64_t seed);
  MarkovChain(const MarkovChain&) = delete;
  MarkovChain& operator=(const MarkovChain&) = delete;

  /// Starts where `place` puts some offsets within `radius`. Returns false if that has no density.
  bool try_start(double radius, const std::function<Reals(Reals)>& place);
  /// Takes one step. Returns whether it was kept, and diverged.
  bool advance();

  std::int64_t kept() const { return std::ssize(stats) / std::ssize(stat_names); }

  MassMatrix mass;
  Trajectory trajectory;
  Reals positions, stats;  // One row for each draw.
  double warmup_seconds = 0, sampling_seconds = 0;

 private:
  void find_step_size();
  void adapt(const Transition& last);

  const infer::NUTSOptions& options_;
  Location current_;
  double step_size_;
  StepSizeTuner tuner_;
  std::int64_t steps_ = 0;
  // The mass matrix is estimated in windows that double, between two stretches without any.
  std::int64_t window_begin_, window_end_, last_window_end_;
};

}  // namespace leangrad::detail
