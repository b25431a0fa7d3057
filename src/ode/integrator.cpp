#include "ode/integrator.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"

namespace leangrad::detail::ode {

bool are_finite(std::span<const double> numbers) {
  return std::ranges::all_of(numbers, [](double x) { return std::isfinite(x); });
}

void Integrator::restart(double t, std::span<const double> z) {
  origin_ = time_ = t;
  elapsed_ = 0;
  steps_ = 0;
  z_.assign(z.begin(), z.end());
  start();
}

void Integrator::step_towards(double stop) {
  stop_ = stop;
  const double end = stop - origin_;
  const double longest = std::min(longest_step_, options_.max_step_size);
  step(std::abs(end - elapsed_) > longest ? elapsed_ + std::copysign(longest, end) : end);
  time_ = elapsed_ == end ? stop : time_at(elapsed_);
  if (time_ == stop) {
    if (!are_finite(z_)) throw_not_finite();
  } else if (++steps_ == options_.max_steps) {
    fail<DomainError>(name, "it must reach the last time within max_steps, but ", steps_,
                      " steps reached only t = ", time_,
                      options_.stiff ? "" : ". If the equation is stiff, set stiff");
  }
}

void Integrator::throw_not_finite() const {
  fail<DomainError>(name, "the solution, its rate and their derivatives must be finite",
                    ", but one is not at t = ", time_);
}

void Integrator::throw_step_underflow() const {
  fail<DomainError>(name, "the solution and its derivatives must stay finite and smooth",
                    ", but the step size underflowed at t = ", time_);
}

}  // namespace leangrad::detail::ode
