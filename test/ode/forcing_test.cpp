// Rates that change suddenly, and cotangents and states of very different sizes.
#include <cmath>

#include "ode/equations.hpp"

namespace {

/// The slope of the first state at the last time, for one parameter.
template <class Rhs>
Tensor last_slope(Rhs rhs, const Numbers& y0, const Numbers& times, double p,
                  const OdeOptions& options) {
  const auto last = [&](const Tensor& at) {
    return lg::odeint(rhs, y0, times, at, options)[-1][0];
  };
  return lg::grad(last)(lg::full({1}, p));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ode_forcing, Fixture, CPU_ONLY)

TEST_EACH_METHOD(a_dose_between_listed_times_counts_whichever_end_it_has) {
  for (const bool has_start : {true, false}) {
    const auto rhs = [=](double t, const auto& y, const auto& p) {
      const bool is_on = has_start ? t >= 50 && t < 50.1 : t > 50 && t <= 50.1;
      return (is_on ? p[0] : 0) - y[0];
    };
    CHECK_VALUES(last_slope(rhs, {0}, {0, 50, 50.1, 52}, 1, options),
                 {std::exp(-1.9) - std::exp(-2)}, 1e-6);
  }
}

// The pulse has the area sqrt(pi) / 5.
TEST_EACH_METHOD(a_pulse_that_the_state_has_met_is_not_passed_over) {
  const double area = std::sqrt(std::numbers::pi) / 5;
  const auto with_swell = [](double swell) {
    return [=](double t, const auto& /*y*/, const auto& p) {
      return p[0] * std::exp(-25 * (t - 25) * (t - 25)) + swell * std::sin(5 * t);
    };
  };
  CHECK_VALUES(last_slope(with_swell(1), {0}, {0, 60}, 1, options), {area}, 1e-6);
  options.max_step_size = 0.2;
  CHECK_VALUES(last_slope(with_swell(0), {0}, {0, 60}, 0, options), {area}, 1e-6);
}

TEST_EACH_METHOD(a_switch_that_moves_with_the_inputs_throws) {
  const auto lag = [](double t, const auto& y, const auto& p) { return (t > p[0] ? 1 : 0) - y[0]; };
  const auto closed_lag = [](double t, const auto& y, const auto& p) {
    return (t >= p[0] ? 1 : 0) - y[0];
  };
  const auto level = [](double /*t*/, const auto& y, const auto& p) {
    return y[0] < 1 ? p[0] : p[0] / 10;
  };
  for (const double tolerance : {1e-3, 1e-10, 1e-5}) {
    options.rtol = options.atol = tolerance;
    for (const Numbers& times : {Numbers{0, 2}, Numbers{0, 1, 2}, Numbers{0, 2.7}}) {
      for (const double y0 : {0.0, 0.5}) {
        CHECK_THROWS(TapeError, "depends on y or p", last_slope(lag, {y0}, times, 1, options));
        CHECK_THROWS(TapeError, "depends on y or p",
                     last_slope(closed_lag, {y0}, times, 1, options));
      }
    }
    CHECK_THROWS(TapeError, "depends on y or p", last_slope(level, {0}, {0, 2}, 1, options));
  }
  CHECK_VALUES(lg::odeint(level, 0, {0, 2}, lg::ones({1}), options)[1], {1.1}, 1e-3);
}

TEST_EACH_METHOD(a_jump_at_a_fixed_time_does_not_nor_a_kink_at_first_order) {
  const auto late = [](double t, const auto& y, const auto& p) {
    return (t > 1 ? p[0] : 0) - y[0];
  };
  CHECK_VALUES(last_slope(late, {1}, {0, 2}, 1, options), {1 - std::exp(-1)}, 1e-6);
  // y is p t until t = 1 / p, and then exp(p t - 1).
  const auto kinked = [](double /*t*/, const auto& y, const auto& p) {
    return p[0] * lg::maximum(y[0], 1.0);
  };
  CHECK_VALUES(last_slope(kinked, {0}, {0, 2}, 1, options), {2 * std::exp(1)}, 1e-6);
  const auto last = [&](const Tensor& p) {
    return lg::odeint(kinked, 0, {0, 2}, p, options)[1][0];
  };
  CHECK_THROWS(TapeError, "may have a kink", lg::hessian(last)(lg::ones({1})));
}

// y = cos(sqrt(p) t).
TEST_EACH_METHOD(a_large_early_cotangent_costs_later_ones_no_digits) {
  const auto spring = [](double /*t*/, const auto& y, const auto& p) {
    return std::array{y[1], -p[0] * y[0]};
  };
  const auto loss = [&](const Tensor& p) {
    const Tensor y = lg::odeint(spring, {1, 0}, {0, 20}, p, options);
    return 1e12 * y[0][0] + y[1][0];
  };
  CHECK_VALUES(lg::grad(loss)(lg::ones({1})), {-10 * std::sin(20)}, 1e-6);
}

TEST_EACH_METHOD(a_seed_below_the_tolerance_grows) {
  const Tensor y = lg::odeint(LogisticGrowth(), 1e-12, {0, std::log(1e12)}, lg::ones({2}), options);
  CHECK_VALUES(y[1], {0.5}, 1e-3);
}

BOOST_AUTO_TEST_SUITE_END()
