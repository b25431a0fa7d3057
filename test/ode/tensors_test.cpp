#include <cmath>
#include <functional>
#include <numeric>

#include "ode/equations.hpp"

namespace {

Tensor some_times() { return lg::tensor({0.5, 0.75, 1.5}); }

// Its argument is the start, and then the two parameters.
auto solved_growth(const OdeOptions& options, const Tensor& times = some_times()) {
  return [=](const Tensor& x) {
    return lg::squeeze(lg::odeint(LogisticGrowth(), x[0], times, lg::slice(x, 0, 1, 3), options),
                       1);
  };
}

auto exact_growth(const Tensor& times = some_times()) {
  return
      [=](const Tensor& x) { return LogisticGrowth::solution(times - times[0], x[0], x[1], x[2]); };
}

using Curve = std::function<Tensor(const Tensor&)>;

Curve squared_norm_of(const Curve& f) {
  return [=](const Tensor& x) { return lg::sum(lg::square(f(x))); };
}

/// Checks that a transform gives the same for the solver as for the closed form.
void check_transform(const OdeOptions& options, const std::function<Tensor(const Curve&)>& of) {
  CHECK_AGREES(of(solved_growth(options)), of(exact_growth()), 1e-7);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ode_tensors, Fixture, CPU_ONLY)

BOOST_AUTO_TEST_CASE(solves_a_spring) {
  const auto rhs = [](auto /*t*/, const auto& y, const auto& p) {
    return std::vector{y[1], -p[0] * y[0]};
  };
  const Tensor times = lg::tensor({0.0, 1.0, 10.0});
  const Tensor path = lg::odeint(rhs, lg::tensor({1.0, 0.0}), times, lg::tensor({4.0}),
                                 {.rtol = 1e-8, .atol = 1e-8, .stiff = false});
  CHECK_AGREES(path, lg::stack({lg::cos(2 * times), -2 * lg::sin(2 * times)}, 1), 1e-7);
}

TEST_EACH_METHOD(passes_the_rule_checker) {
  options.rtol = options.atol = 1e-11;
  const auto f = [=](const Tensor& y0, const Tensor& p) {
    return lg::odeint(Predation(), y0, {0.0, 0.1, 0.2}, p, options);
  };
  // The Jacobian, or else the eight inputs and a witness.
  const std::size_t numbers = options.sensitivity == OdeSensitivity::forward ? 6 * 5 : 8 + 3;
  LEANGRAD_CHECK_RULE(f, lg::tensor({1.2, 0.7}), lg::tensor({1.1, 0.6, 0.9}),
                      RuleOptions{.max_saved_bytes = 8 * numbers});
}

TEST_EACH_METHOD(has_first_derivatives_in_the_times) {
  const Tensor x = lg::tensor({0.3, 1.5, 0.8});
  const auto solved = [&](const Tensor& times) { return solved_growth(options, times)(x); };
  const auto exact = [&](const Tensor& times) { return exact_growth(times)(x); };
  for (const Tensor& times :
       {some_times(), lg::tensor({1.0, 1.0, 0.5, 0.5, -1.0}), lg::tensor({2.0, 2.0})}) {
    CHECK_AGREES(lg::jacobian(solved)(times), lg::jacobian(exact)(times), 1e-7);
    const Tensor direction = lg::arange(1, times.numel() + 1, {.dtype = lg::f64});
    CHECK_AGREES(lg::jvp(solved, times, direction).tangent,
                 lg::jvp(exact, times, direction).tangent, 1e-7);
  }
  // Finite differences magnify the solver's error.
  options.rtol = options.atol = 1e-12;
  const auto forced = [=](const Tensor& y0, const Tensor& times) {
    return lg::odeint(Predation(), y0, times, {1.1, 0.6, 0.9}, options);
  };
  LEANGRAD_CHECK_RULE(
      [&](const Tensor& y0, const Tensor& t) { return forced(y0, t + some_times() / 9); },
      lg::tensor({1.2, 0.7}), lg::tensor({0.0, 0.05, 0.1}), RuleOptions{.order = 1});
  CHECK_THROWS(TapeError, "odeint: for a second derivative the times must be constant",
               lg::hessian(squared_norm_of(solved))(some_times()));
}

// The state is zero throughout, so it alone would let a solver take any step.
TEST_EACH_METHOD(controls_the_error_of_derivatives_at_rest) {
  options.rtol = options.atol = 1e-8;
  const auto position = [&](bool is_squared) -> Curve {
    return [=](const Tensor& p) {
      return lg::odeint(ForcedSpring{is_squared}, {0, 0}, {0, 10}, p, options)[1][0];
    };
  };
  const Tensor zero = lg::tensor({0.0});
  const double slope = 1.83907152907645;
  CHECK_VALUES(lg::grad(position(false))(zero), {slope}, 1e-7);
  CHECK_VALUES(lg::hessian(position(true))(zero), {2 * slope}, 1e-7);
  CHECK_VALUES(lg::hessian(squared_norm_of(position(false)))(zero), {2 * slope * slope}, 2e-7);
  for (const double size : {1e-200, 1e200}) {
    const auto scaled = [&](const Tensor& p) { return size * position(false)(p); };
    CHECK_VALUES(lg::grad(scaled)(zero), {size * slope}, 1e-7);
    CHECK_VALUES(lg::jvp(position(false), zero, zero + size).tangent, {size * slope}, 1e-7);
    CHECK_VALUES(lg::hvp(position(true), zero, zero + size), {2 * size * slope}, 1e-7);
  }
}

TEST_EACH_METHOD(works_with_every_transform) {
  const Tensor x = lg::tensor({0.3, 1.5, 0.8});
  const Tensor v = lg::tensor({1.0, -2.0, 0.5});
  const Tensor batch = lg::stack({x, 1.1 * x, 0.5 * x});
  const auto slope_of = [&](const Curve& f) -> Curve {
    return [=](const Tensor& at) { return lg::jvp(f, at, v).tangent; };
  };
  const auto gradient_of = [](const Curve& f) -> Curve { return lg::grad(squared_norm_of(f)); };
  const auto compiled = [&](const Curve& f) {
    const auto plan = lg::compile(f);
    plan(2 * x);
    return plan(x);
  };
  const auto mapped = [](const Curve& f) -> Curve { return lg::vmap(f); };

  check_transform(options, [&](const Curve& f) { return lg::jacobian(f)(x); });
  check_transform(options, [&](const Curve& f) { return lg::jacobian(gradient_of(f))(x); });
  check_transform(options, [&](const Curve& f) { return slope_of(f)(x); });
  check_transform(options, [&](const Curve& f) { return slope_of(slope_of(f))(x); });
  check_transform(options, [&](const Curve& f) { return gradient_of(slope_of(f))(x); });
  check_transform(options, [&](const Curve& f) { return slope_of(gradient_of(f))(x); });
  check_transform(options, [&](const Curve& f) { return mapped(gradient_of(f))(batch); });
  check_transform(options, [&](const Curve& f) { return gradient_of(mapped(f))(batch); });
  check_transform(options, [&](const Curve& f) { return compiled(f); });
  check_transform(options, [&](const Curve& f) { return compiled(gradient_of(f)); });
  check_transform(options, [&](const Curve& f) { return compiled(gradient_of(gradient_of(f))); });
  check_transform(options, [&](const Curve& f) { return gradient_of(lg::compile(f))(x); });
  check_transform(options, [&](const Curve& f) { return gradient_of(lg::checkpoint(f))(x); });
  check_transform(options,
                  [&](const Curve& f) { return lg::compile(mapped(gradient_of(f)))(batch); });
  CHECK_THROWS(TapeError, "odeint: it has first and second derivatives, but not a third",
               gradient_of(gradient_of(gradient_of(solved_growth(options))))(x));
}

TEST_EACH_METHOD(matches_the_closed_form_at_random_points) {
  lg::Generator random(5);
  for (int trial = 0; trial < 6; ++trial) {
    const Tensor x = 0.2 + 0.7 * lg::rand(random, 3);
    const Tensor gaps = lg::rand(random, 2 + trial) * (lg::rand(random, 2 + trial) < 0.8);
    const Tensor times = lg::randn(random, 1) + (trial % 2 == 0 ? 1 : -1) * lg::cumsum(gaps, 0);
    const Curve solved = solved_growth(options, times);
    const Curve exact = exact_growth(times);
    CHECK_AGREES(solved(x), exact(x), 1e-8);
    CHECK_AGREES(lg::hessian(squared_norm_of(solved))(x), lg::hessian(squared_norm_of(exact))(x),
                 1e-7);
  }
}

TEST_EACH_METHOD(takes_more_directions_than_one_pass_holds) {
  const Tensor p = lg::arange(1, 12, {.dtype = lg::f64}) / 4;
  const Tensor y0 = lg::cos(p);
  const auto solved = [&](const Tensor& start, const Tensor& rates) {
    return lg::sum(p * lg::odeint(Decays(), start, {0, 1}, rates, options)[1]);
  };
  const Tensors slopes = lg::value_and_grad(solved)(y0, p).grads;
  CHECK_AGREES(slopes[0], p * lg::exp(-p), 1e-8);
  CHECK_AGREES(slopes[1], -p * y0 * lg::exp(-p), 1e-8);
}

TEST_EACH_METHOD(takes_times_that_are_close_or_late) {
  const Tensor x = lg::tensor({0.3, 1.5, 0.8});
  for (const Tensor& times :
       {lg::tensor({0.0, 1e-300, 1.0, std::nextafter(1.0, 2), 1 + 1e-13, 2.0}),
        lg::tensor({1e9, 1e9 + 1, 1e9 + 2}), lg::tensor({3.0})}) {
    CHECK_AGREES(lg::jacobian(solved_growth(options, times))(x),
                 lg::jacobian(exact_growth(times))(x), 1e-7);
  }
}

// A dose of p from 1 to 2, which only the times tell the solver of.
TEST_EACH_METHOD(steps_to_each_time_and_not_past_the_last) {
  const auto rhs = [](double t, const auto& y, const auto& p) {
    BOOST_REQUIRE((t >= 0 && t <= 100));
    return std::vector{(t > 1 && t < 2 ? p[0] : 0) - 0.01 * y[0]};
  };
  const auto last = [&](const Tensor& p) {
    return lg::odeint(rhs, 0, {0, 1, 2, 100}, p, options)[3][0];
  };
  const double response = 100 * (std::exp(-0.98) - std::exp(-0.99));
  CHECK_VALUES(last(lg::tensor({3.0})), {3 * response}, 1e-7);
  CHECK_VALUES(lg::grad(last)(lg::tensor({3.0})), {response}, 1e-7);
}

BOOST_AUTO_TEST_CASE(a_state_below_the_absolute_tolerance_keeps_its_logarithm) {
  const auto logarithm = [](const Tensor& p) {
    return lg::log(lg::odeint(Decays(), 1, {0, 20}, p, {.rtol = 1e-6, .atol = 1e-3})[1][0]);
  };
  CHECK_VALUES(logarithm(lg::tensor({5.0})), {-100}, 1e-4);
  CHECK_VALUES(lg::grad(logarithm)(lg::tensor({5.0})), {-20}, 1e-3);
}

BOOST_AUTO_TEST_CASE(a_plan_may_lay_the_result_out_as_it_likes) {
  const auto f = [](const Tensor& p) {
    const auto solve = [&](const Tensor& rates) {
      return lg::odeint(Decays(), {1, 1}, {0, 1, 2}, rates);
    };
    return lg::transpose(lg::stack({solve(p), solve(2 * p)}, 2), 0, 1);
  };
  const Tensor batch = lg::tensor({{0.5, 0.25}, {1.0, 0.75}});
  const Tensor exponents = lg::reshape(batch, {2, 2, 1, 1}) * lg::tensor({{0, 0}, {1, 2}, {2, 4}});
  CHECK_AGREES(lg::compile(f)(batch[0]), lg::exp(-exponents[0]), 1e-7);
  CHECK_AGREES(lg::compile(lg::vmap(f))(batch), lg::exp(-exponents), 1e-7);
}

// The references are SciPy's Radau on the sensitivity equations, with rtol = 1e-11.
BOOST_AUTO_TEST_CASE(solves_robertsons_reactions,
                     *boost::unit_test::precondition(has_stiff_solver)) {
  for_each_sensitivity(true, [](OdeOptions options) {
    options.rtol = 1e-8;
    options.atol = 1e-12;
    const auto rhs = [](double /*t*/, const auto& y, const auto& k) {
      const auto first = k[2] * y[1] * y[2] - k[0] * y[0];
      const auto third = k[1] * y[1] * y[1];
      return std::array{first, -first - third, third};
    };
    const auto check = [&](double end, double value, const Numbers& slopes, double curvature) {
      const auto f = [&](const Tensor& k) {
        return lg::odeint(rhs, {1, 0, 0}, {0.0, end}, k, options)[1][0];
      };
      const Tensor k = lg::tensor({0.04, 3e7, 1e4});
      CHECK_VALUES(f(k), {value}, 1e-6);
      CHECK_VALUES(k * lg::grad(f)(k), slopes, 1e-6);
      CHECK_VALUES(0.04 * lg::hvp(f, k, lg::tensor({0.04, 0.0, 0.0}))[0], {curvature}, 1e-6);
    };
    check(40, 0.71582706872024, {-0.16990235086761, -0.068650652667158, 0.13730807973444},
          -0.076060674729462 + 0.16990235086761);
    check(4e5, 0.0049382745210075, {-0.0094533493161651, -0.0047251453606433, 0.0094502719405024},
          0.017463078750415 + 0.0094533493161651);
  });
}

// The spring is in small units, so its adjoint is far below the absolute tolerance.
TEST_EACH_METHOD(a_large_state_keeps_the_digits_of_its_derivatives) {
  const auto rhs = [](double /*t*/, const auto& y, const auto& p) {
    return std::array{1e-12 * y[1], y[2], 1e12 * p[0] - y[1]};
  };
  const auto area = [&](const Tensor& p) {
    return lg::odeint(rhs, {0, 0, 0}, {0, 10}, p, options)[1][0];
  };
  CHECK_VALUES(lg::grad(area)(lg::ones({1})), {10 - std::sin(10)}, 1e-9);
}

// Solving backwards for the state would multiply its error by exp(2000).
BOOST_AUTO_TEST_CASE(the_adjoint_is_right_on_a_dissipative_system) {
  const auto rhs = [](double t, const auto& y, const auto& p) {
    return std::vector{p[0] * (p[1] * std::sin(t) - y[0])};
  };
  const Numbers times = {0, 7, 40};
  const auto solved = [&](const Tensor& p) {
    const OdeOptions options{.sensitivity = OdeSensitivity::adjoint};
    return lg::sum(lg::odeint(rhs, 0, times, p, options));
  };
  const auto exact = [&](const Tensor& p) {
    const Tensor t = lg::tensor(times);
    return lg::sum(p[0] * p[1] * (p[0] * lg::sin(t) - lg::cos(t) + lg::exp(-p[0] * t)) /
                   (1 + p[0] * p[0]));
  };
  const Tensor p = lg::tensor({50.0, 2.0});
  CHECK_AGREES(lg::grad(solved)(p), lg::grad(exact)(p), 1e-7);
}

BOOST_AUTO_TEST_CASE(many_parameters_keep_only_the_inputs) {
  constexpr std::size_t count = 200;
  // The frequency is the mean of the parameters.
  const auto rhs = [](double /*t*/, const auto& y, const auto& p) {
    const auto frequency = std::accumulate(p.begin() + 1, p.end(), p[0]) / p.size();
    return std::array{frequency * y[1], -frequency * y[0]};
  };
  const Tensor p = lg::ones({count});
  const auto peak_until = [&](double end) {
    return peak_bytes_of([&] {
      lg::Tape tape;
      const Tensor watched = tape.watch(p);
      const Tensor path = lg::odeint(rhs, {0, 1}, {0.0, end}, watched);
      BOOST_TEST(tape.memory().saved_bytes == 8 * (2 + count + 2 + 3));
      CHECK_AGREES(tape.gradient(path[1][0], {watched})[0], p * end * std::cos(end) / count, 1e-5);
    });
  };
  // A thousand more steps add less than one copy of the parameters.
  BOOST_TEST(peak_until(160) < peak_until(40) + p.logical_bytes());
}

BOOST_AUTO_TEST_CASE(few_parameters_keep_only_their_jacobian) {
  lg::Tape tape;
  const Tensor p = tape.watch(lg::tensor({1.1, 0.6, 0.9}));
  const Tensor path = lg::odeint(Predation(), lg::tensor({1.2, 0.7}), some_times(), p);
  const lg::MemoryReport report = tape.memory();
  BOOST_TEST(report.saved_bytes == 3 * path.logical_bytes());
  BOOST_TEST(report.rows.front().name == "odeint");
}

BOOST_AUTO_TEST_CASE(takes_mixed_arguments) {
  const Tensor single = lg::tensor({1.5, 0.75}).to(lg::f32);
  const auto last = [](const Tensor& p) {
    return lg::odeint(LogisticGrowth(), 0.25, {0, 1}, p)[1][0];
  };
  const auto exact = [](const Tensor& p) {
    return LogisticGrowth::solution(1.0, 0.25, p[0], p[1]);
  };
  BOOST_TEST(last(single).dtype() == lg::f32);
  CHECK_AGREES(lg::grad(last)(single), lg::grad(exact)(single), 1e-5);

  const auto unforced = [](double /*t*/, const auto& y) { return -y[0]; };
  const Tensor whole = lg::arange(0, 3, {.dtype = lg::i64});
  const Numbers decayed = {1, std::exp(-1), std::exp(-2)};
  CHECK_VALUES(lg::odeint(unforced, 1, whole), decayed, 1e-7);
  CHECK_VALUES(lg::odeint(unforced, 1, whole, {.rtol = 1e-13, .atol = 1e-13}), decayed);
  CHECK_VALUES(lg::odeint(unforced, 1, whole, {}, {.rtol = 1e-13, .atol = 1e-13}), decayed);
  const auto with_none = [&](const Tensor& y0, const Tensor& p) {
    return lg::odeint(unforced, y0, whole, p)[2][0];
  };
  const Tensors slopes =
      lg::compile(lg::value_and_grad(with_none))(lg::scalar(1.0), lg::zeros({0})).grads;
  CHECK_VALUES(slopes[0], {std::exp(-2)}, 1e-7);
  BOOST_TEST(slopes[1].numel() == 0);

  const Tensor matrix = lg::transpose(lg::tensor({{1.0, 3.0}, {2.0, 4.0}}), 0, 1);
  CHECK_AGREES(lg::odeint(Decays(), lg::ones({4}), {0, 1}, matrix)[1],
               lg::exp(-lg::tensor({1.0, 2.0, 3.0, 4.0})), 1e-7);
  BOOST_TEST(lg::odeint(Decays(), lg::zeros({0}), {0, 1}).shape() == Shape(2, 0));
}

BOOST_AUTO_TEST_SUITE_END()
