#include "ode/equation.hpp"

#include <bit>
#include <cstdint>
#include <random>
#include <utility>

#include "core/fail.hpp"

namespace leangrad::detail {

void throw_wrong_rate_count(std::size_t states, std::size_t rates) {
  fail<ShapeError>(ode::name, "the right-hand side must give a rate for each of the ", states,
                   " states, got ", rates);
}

namespace ode {
namespace {

using Tangents = ChainRule<OdeTangents>;

void require_option(bool holds, const char* requirement, double given) {
  if (!holds) fail<DomainError>(name, requirement, ", got ", given);
}

void require_finite(const char* what, std::span<const double> numbers) {
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (!std::isfinite(numbers[i]))
      fail<DomainError>(name, what, " must be finite, got ", numbers[i], " at index ", i);
  }
}

// Values alone would miss a change at an equilibrium, so it has a slope along a fixed direction.
double hash_of_rates(const OdeProblem& problem, std::span<const double> x,
                     std::span<const double> last_state) {
  Equation equation(problem, x);
  std::minstd_rand random;
  const auto varied = [&](std::span<const double> values) {
    std::vector<OdeTangents> numbers;
    numbers.reserve(values.size());
    for (const double value : values) {
      Tangents::tangent(numbers.emplace_back(equation.variable(value))) =
          static_cast<double>(random());
    }
    return numbers;
  };
  std::uint64_t hash = 0;
  const auto mix = [&](double number) {
    hash += std::isnan(number) ? 1 : std::bit_cast<std::uint64_t>(number);
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
  };
  const std::vector<OdeTangents> p = varied(x.subspan(problem.states, problem.parameters));
  for (const auto& [t, y] : {std::pair(x[problem.first_time()], x.first(problem.states)),
                             std::pair(x.back(), last_state)}) {
    for (const OdeTangents& rate : equation.rate(t, varied(y), p)) {
      mix(rate.value());
      mix(Tangents::tangent(rate));
    }
  }
  return static_cast<double>(hash >> 11);
}

}  // namespace

double unit_for(double size) {
  return size > 0 && std::isfinite(size) ? std::ldexp(1.0, std::ilogb(size)) : 1;
}

void require_solvable(const OdeProblem& problem, std::span<const double> x) {
  const auto& [rtol, atol, stiff, max_steps, sensitivity, max_step_size] = problem.options;
  require_option(rtol >= 0 && std::isfinite(rtol), "rtol must be finite and at least 0", rtol);
  require_option(atol > 0 && std::isfinite(atol), "atol must be finite and above 0", atol);
  require_option(max_steps > 0, "max_steps must be above 0", static_cast<double>(max_steps));
  require_option(max_step_size > 0, "max_step_size must be above 0", max_step_size);
  if (problem.times == 0) fail<ShapeError>(name, "the times must hold the start, but are empty");

  const std::span<const double> times = x.subspan(problem.first_time());
  require_finite("y0", x.first(problem.states));
  require_finite("the times", times);
  const bool rises = times.back() >= times.front();
  for (std::size_t i = 1; i < times.size(); ++i) {
    if (rises ? times[i] < times[i - 1] : times[i] > times[i - 1]) {
      fail<DomainError>(name, "the times must all rise or all fall, got ", times[i], " after ",
                        times[i - 1], " at index ", i);
    }
  }
}

void require_constant_times(const OdeProblem& problem, std::span<const std::size_t> varying) {
  if (varying.empty() || varying.back() < problem.first_time()) return;
  fail<TapeError>(name,
                  "for a second derivative the times must be constant, since the right-hand side "
                  "takes t as a double");
}

Equation::Equation(const OdeProblem& problem, std::span<const double> x)
    : rhs_(*problem.rhs),
      y_(problem.states),
      p_(x.data() + problem.states, x.data() + problem.first_time()) {}

void Equation::rate(double t, const double* y, double* dy) {
  std::copy_n(y, y_.size(), y_.begin());
  rhs_.call(t, y_, p_, {dy, y_.size()});
}

std::vector<double> Equation::rate(double t, const double* y) {
  std::vector<double> dy(y_.size());
  rate(t, y, dy.data());
  return dy;
}

std::span<const OdeTangents> Equation::rate(double t, const std::vector<OdeTangents>& y,
                                            const std::vector<OdeTangents>& p) {
  rates_.resize(y.size());
  rhs_.call(t, y, p, rates_);
  Passes all = pass_;
  for (const OdeTangents& each : rates_) all = all | Tangents::passes(each);
  if (all.bits != pass_.bits) throw_stale_tangent(name, all);
  return rates_;
}

void Equation::add_jacobian(double t, const double* y, double factor, double* matrix,
                            std::size_t row_stride, std::size_t column_stride) {
  const std::size_t n = y_.size();
  const std::vector<OdeTangents> p(p_.begin(), p_.end());
  std::vector<OdeTangents> state(n);
  for (std::size_t first = 0; first < n; first += lanes) {
    const std::size_t count = std::min(lanes, n - first);
    for (std::size_t j = 0; j < n; ++j) state[j] = variable(y[j]);
    for (std::size_t k = 0; k < count; ++k) Tangents::tangent(state[first + k], k) = 1;
    const std::span<const OdeTangents> rates = rate(t, state, p);
    for (std::size_t i = 0; i < n; ++i) {
      for (std::size_t k = 0; k < count; ++k) {
        if (const double slope = Tangents::tangent(rates[i], k); std::isfinite(slope))
          matrix[i * row_stride + (first + k) * column_stride] += factor * slope;
      }
    }
  }
}

void write_witness(const OdeProblem& problem, std::span<const double> x,
                   std::span<const double> last_state, std::span<double> witness) {
  std::ranges::copy(last_state, witness.begin());
  witness.back() = hash_of_rates(problem, x, last_state);
}

void require_unchanged(const OdeProblem& problem, std::span<const double> x,
                       std::span<const double> witness) {
  if (hash_of_rates(problem, x, witness.first(problem.states)) == witness.back()) return;
  fail<TapeError>(
      name,
      "the right-hand side must give the same rates when it is run again for a "
      "derivative, but something that it refers to has changed. Capture locals by value");
}

}  // namespace ode
}  // namespace leangrad::detail
