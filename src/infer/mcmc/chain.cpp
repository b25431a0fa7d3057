#include "infer/mcmc/chain.hpp"

#include <chrono>
#include <cmath>
#include <utility>

#include "core/fail.hpp"

namespace leangrad::detail {

StepSizeTuner::StepSizeTuner(double step_size)
    : centre_(std::log(10 * step_size)), mean_log_size_(std::log(step_size)) {}

double StepSizeTuner::next(double shortfall) {
  ++count_;
  mean_shortfall_ += (shortfall - mean_shortfall_) / (count_ + 10);
  const double log_size = centre_ - mean_shortfall_ * std::sqrt(count_) / 0.05;
  mean_log_size_ += (log_size - mean_log_size_) * std::pow(count_, -0.75);
  return std::exp(log_size);
}

double StepSizeTuner::best() const { return std::exp(mean_log_size_); }

MarkovChain::MarkovChain(const HostDensity& density, std::size_t size,
                         const infer::NUTSOptions& options, std::uint64_t seed)
    : mass(size, options.full_mass),
      trajectory(density, mass, size, seed),
      options_(options),
      current_{Reals(size), {}},
      step_size_(options.step_size),
      tuner_(step_size_) {
  const std::int64_t warmup = options.warmup_steps;
  const bool is_short = warmup < 150;
  window_begin_ = is_short ? warmup * 15 / 100 : 75;
  last_window_end_ = is_short ? warmup - warmup / 10 : warmup - 50;
  window_end_ = warmup < 200 ? last_window_end_ : 100;
  if (warmup < 20 || !options.adapt_mass_matrix) last_window_end_ = 0;
}

bool MarkovChain::try_start(double radius, const std::function<Reals(Reals)>& place) {
  for (double& each : current_.position) each = radius * (2 * trajectory.uniform() - 1);
  current_.position = place(current_.position);
  trajectory.last_rejection = nullptr;
  trajectory.evaluate(current_);
  trajectory.rejections.clear();
  return std::isfinite(current_.log_density);
}

// Doubles or halves it until one step's probability of acceptance crosses 0.8.
void MarkovChain::find_step_size() {
  const auto is_easy = [&] { return trajectory.try_step(current_, step_size_) > std::log(0.8); };
  const bool grows = is_easy();
  while (is_easy() == grows) {
    step_size_ *= grows ? 2 : 0.5;
    if (step_size_ > 1e100)
      fail<DomainError>("NUTS", "the density must have a finite integral, but it is flat");
    if (step_size_ < 1e-300)
      fail<DomainError>(
          "NUTS",
          "no step is small enough; the density must be continuous, and the start off its bounds");
  }
  tuner_ = StepSizeTuner(step_size_);
}

void MarkovChain::adapt(const Transition& last) {
  const bool tunes = options_.adapt_step_size;
  if (tunes) step_size_ = tuner_.next(options_.target_accept_prob - last.accept_stat);
  if (steps_ > window_begin_ && steps_ <= last_window_end_) {
    mass.observe(current_.position);
    if (steps_ == window_end_) {
      mass.adapt();
      trajectory.evaluate(current_);
      if (tunes) find_step_size();
      // A window takes in the rest if the one after it would not fit.
      const std::int64_t length = 2 * (window_end_ - std::exchange(window_begin_, window_end_));
      window_end_ = steps_ + 3 * length > last_window_end_ ? last_window_end_ : steps_ + length;
    }
  }
  if (tunes && steps_ == options_.warmup_steps) step_size_ = tuner_.best();
}

bool MarkovChain::advance() {
  const auto start = std::chrono::steady_clock::now();
  const bool is_warmup = steps_ < options_.warmup_steps;
  if (steps_++ == 0 && is_warmup && options_.adapt_step_size) find_step_size();
  const Transition made = trajectory.advance(current_, step_size_, options_.max_tree_depth);
  if (is_warmup) {
    adapt(made);
  } else {
    positions.insert(positions.end(), current_.position.begin(), current_.position.end());
    stats.insert(stats.end(), {current_.log_density, made.accept_stat, step_size_,
                               static_cast<double>(made.depth), static_cast<double>(made.leapfrogs),
                               made.diverged ? 1.0 : 0.0, made.energy});
  }
  (is_warmup ? warmup_seconds : sampling_seconds) +=
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return !is_warmup && made.diverged;
}

}  // namespace leangrad::detail
