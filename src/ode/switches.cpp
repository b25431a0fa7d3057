#include "ode/switches.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/fail.hpp"

namespace leangrad::detail::ode {

namespace {

/// Weights without a pattern, which do not cancel in a difference of two inputs.
double weight_of(std::size_t input) { return 2 + std::sin(static_cast<double>(input)); }

}  // namespace

SwitchWatch::SwitchWatch(const OdeProblem& problem, Equation& equation, std::span<const double> x,
                         std::vector<bool> vary, bool is_second_order)
    : problem_(problem),
      equation_(equation),
      vary_(std::move(vary)),
      is_watching_(std::find(vary_.begin(), vary_.end(), true) != vary_.end()),
      is_second_order_(is_second_order),
      p_(x.data() + problem.states, x.data() + problem.first_time()),
      duration_(std::abs(x.back() - x[problem.first_time()])),
      last_{x[problem.first_time()], {x.data(), x.data() + problem.states}},
      before_last_(last_) {}

// Error control crosses a jump by a step that is far shorter than those before it. One that ends a
// step, as at a listed time, shortens only the next.
void SwitchWatch::after_step(double t, std::span<const double> y) {
  if (!is_watching_) return;
  const double step = std::abs(t - last_.t);
  // A loose tolerance lets it cross with a long one.
  const bool is_loose = std::max(problem_.options.rtol, problem_.options.atol) > 1e-6;
  const bool is_suspect = is_loose || step < usual_step_ / 2;
  if (is_suspect && !has_searched_) search(before_last_, last_);
  std::swap(before_last_, last_);
  last_.t = t;
  last_.y.assign(y.data(), y.data() + problem_.states);
  if (is_suspect) search(before_last_, last_);
  has_searched_ = is_suspect;
  usual_step_ = std::max(step, 0.9 * usual_step_);
}

std::vector<double> SwitchWatch::rate(const Point& at, const std::vector<double>& p) const {
  const std::size_t n = at.y.size();
  std::vector<double> rates(is_second_order_ ? 2 * n : n);
  if (!is_second_order_) {
    problem_.rhs->call(at.t, at.y, p, rates);
    return rates;
  }
  const auto varied = [&](const std::vector<double>& values, std::size_t first) {
    std::vector<OdeTangents> numbers(values.size());
    for (std::size_t j = 0; j < values.size(); ++j) {
      numbers[j] = equation_.variable(values[j]);
      if (first + j < n || vary_[first + j])
        ChainRule<OdeTangents>::tangent(numbers[j]) = weight_of(first + j);
    }
    return numbers;
  };
  const std::span<const OdeTangents> found = equation_.rate(at.t, varied(at.y, 0), varied(p, n));
  for (std::size_t i = 0; i < n; ++i) {
    rates[i] = found[i].value();
    rates[n + i] = ChainRule<OdeTangents>::tangent(found[i]);
  }
  return rates;
}

// Bisection halves the change of a smooth rate, and leaves that of a jump as it is.
void SwitchWatch::search(const Point& start, const Point& end) const {
  const std::size_t n = end.y.size();
  const auto at = [&](double share) {
    Point point{std::lerp(start.t, end.t, share), end.y};
    for (std::size_t j = 0; j < n; ++j) point.y[j] = std::lerp(start.y[j], end.y[j], share);
    return point;
  };
  const std::vector<double> before = rate(start, p_);
  const std::vector<double> after = rate(end, p_);
  const auto urgency = [&](std::size_t j) {
    const OdeOptions& options = problem_.options;
    return std::abs(after[j] - before[j]) * duration_ /
           (options.atol + options.rtol * std::abs(end.y[j % n]));
  };
  std::size_t i = 0;
  for (std::size_t j = 1; j < before.size(); ++j) i = urgency(j) > urgency(i) ? j : i;
  if (!(urgency(i) > 1)) return;

  double low = 0;
  double high = 1;
  double at_low = before[i];
  double at_high = after[i];
  for (int halving = 0; halving < std::numeric_limits<double>::digits; ++halving) {
    const double middle = (low + high) / 2;
    const double at_middle = rate(at(middle), p_)[i];
    const bool is_earlier = std::abs(at_middle - at_low) > std::abs(at_high - at_middle);
    (is_earlier ? high : low) = middle;
    (is_earlier ? at_high : at_low) = at_middle;
    if (!(std::abs(at_high - at_low) > std::abs(after[i] - before[i]) / 4)) return;
  }

  const double height = std::abs(at_high - at_low);
  if (moves(at(low), start, i, height) || moves(at(high), start, i, height)) {
    fail<TapeError>(name,
                    i < n ? "for a derivative, the rate may jump"
                          : "for a second derivative, the rate may have a kink",
                    " only at fixed times, but that of state ", i % n, " does at t = ", at(low).t,
                    ", a place that depends on y or p. Smooth it, or capture its time as a double");
  }
}

// A slight change of the inputs then crosses the jump one way, and does next to nothing the other.
// If the jump is only rounding, both ways do far more.
bool SwitchWatch::moves(const Point& at, const Point& start, std::size_t i, double height) const {
  const std::size_t n = at.y.size();
  const auto change = [&](double share) {
    Point moved = at;
    std::vector<double> p = p_;
    for (std::size_t j = 0; j < n; ++j)
      moved.y[j] += share * weight_of(j) * (std::abs(start.y[j]) + std::abs(at.y[j]));
    for (std::size_t j = 0; j < p.size(); ++j)
      p[j] += vary_[n + j] ? share * weight_of(n + j) * std::abs(p[j]) : 0;
    return std::abs(rate(moved, p)[i] - rate(at, p_)[i]);
  };
  const auto [least, most] = std::minmax({change(1e-9), change(-1e-9)});
  return most > height / 2 && least < height / 100;
}

}  // namespace leangrad::detail::ode
