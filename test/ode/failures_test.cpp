#include <cmath>
#include <functional>
#include <memory>
#include <stdexcept>

#include "ode/equations.hpp"

namespace {

Tensor summed_gradient(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
  return lg::grad([&](const Tensor& at) { return lg::sum(f(at)); })(x);
}

/// y' = p y^2, which counts its calls, and throws at one of them.
struct CountedSquare {
  auto operator()(double /*t*/, const auto& y, const auto& p) const {
    if (++*calls == failing_call) throw std::range_error("the user's");
    return std::vector{p[0] * y[0] * y[0]};
  }

  std::shared_ptr<int> calls = std::make_shared<int>();
  int failing_call = 0;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ode_failures, Fixture, CPU_ONLY)

BOOST_AUTO_TEST_CASE(arguments_are_checked) {
  const auto solve = [](const Tensor& y0, const Numbers& times, const OdeOptions& options = {}) {
    return lg::odeint(Predation(), y0, times, {1, 1, 1}, options);
  };
  const Tensor y0 = lg::ones({2});
  CHECK_THROWS(ShapeError, "odeint: the times must hold the start", solve(y0, {}));
  CHECK_THROWS(ShapeError, "odeint: y0 must be a vector", solve(lg::ones({2, 2}), {0, 1}));
  CHECK_THROWS(ShapeError, "odeint: the times must be a vector",
               lg::odeint(Predation(), y0, lg::ones({2, 2}), {1, 1, 1}));
  CHECK_THROWS(ShapeError, "a rate for each of the 3 states, got 2", solve(lg::ones({3}), {0, 1}));
  CHECK_THROWS(TypeError, "odeint", solve(Tensor(), {0, 1}));
  CHECK_THROWS(DomainError, "odeint: y0 must be finite, got inf", solve(y0 * inf, {0, 1}));
  CHECK_THROWS(DomainError, "the times must be finite", solve(y0, {0, not_a_number}));
  CHECK_THROWS(DomainError, "all rise or all fall, got 1 after 2", solve(y0, {0, 2, 1}));
  CHECK_THROWS(DomainError, "odeint: rtol", solve(y0, {0, 1}, {.rtol = -1}));
  CHECK_THROWS(DomainError, "odeint: atol", solve(y0, {0, 1}, {.atol = 0}));
  CHECK_THROWS(DomainError, "odeint: max_steps", solve(y0, {0, 1}, {.max_steps = 0}));
  if (!lg::detail::ode::has_cvodes())
    CHECK_THROWS(TypeError, "SUNDIALS", solve(y0, {0, 1}, {.stiff = true}));
}

TEST_EACH_METHOD(a_blow_up_throws_soon) {
  options.rtol = options.atol = 1e-6;
  const CountedSquare rhs;
  const auto f = [&](const Tensor& p) { return lg::odeint(rhs, 1, {0, 2}, p, options); };
  CHECK_THROWS(DomainError, "odeint: the solution", summed_gradient(f, lg::ones({1})));
  BOOST_TEST(*rhs.calls < 20'000);

  // A plan is recorded at a point that fails, and then serves one that does not.
  const auto compiled = lg::compile([&](const Tensor& p) { return summed_gradient(f, p); });
  BOOST_CHECK_THROW(compiled(lg::ones({1})), lg::DomainError);
  CHECK_VALUES(compiled(-lg::ones({1})), {2.0 / 9}, 1e-4);
}

TEST_EACH_METHOD(a_nan_throws) {
  const auto rhs = [](double t, const auto& /*y*/, const auto& p) {
    return std::vector{lg::sqrt(p[0] - t)};
  };
  const auto f = [&](const Tensor& p) { return lg::odeint(rhs, 0, {0, 2}, p, options); };
  CHECK_THROWS(DomainError, "odeint: the solution", f(lg::tensor({1.0})));
  CHECK_THROWS(DomainError, "must be finite, but one is not at t = 0", f(lg::tensor({-1.0})));
  CHECK_THROWS(DomainError, "must be finite", f(lg::tensor({not_a_number})));

  // Only the derivative is infinite.
  const auto root = [](double /*t*/, const auto& /*y*/, const auto& p) { return lg::sqrt(p[0]); };
  const auto g = [&](const Tensor& p) { return lg::odeint(root, 0, {0, 2}, p, options); };
  CHECK_VALUES(g(lg::zeros({1})), {0, 0});
  CHECK_THROWS(DomainError, "must be finite", summed_gradient(g, lg::zeros({1})));
}

TEST_EACH_METHOD(too_many_steps_throw) {
  options.max_steps = 50;
  const auto solve = [&](double end) {
    return lg::odeint(ForcedSpring(), {0, 0}, {0.0, end}, lg::ones({1}), options)[1][0];
  };
  CHECK_VALUES(solve(0.1), {1 - std::cos(0.1)}, 1e-7);
  CHECK_THROWS(DomainError, "within max_steps, but 50 steps reached only", solve(100));
}

TEST_EACH_METHOD(an_exception_of_the_right_hand_side_passes_through) {
  options.rtol = options.atol = 1e-4;
  CountedSquare rhs;
  const auto differentiate = [&] {
    *rhs.calls = 0;
    summed_gradient(
        [&](const Tensor& p) {
          return lg::odeint(rhs, 1, {0, 1}, p, options);
        },
        -lg::ones({1}));
  };
  differentiate();
  for (rhs.failing_call = *rhs.calls; rhs.failing_call > 0; --rhs.failing_call)
    BOOST_CHECK(throws<std::range_error>(differentiate, "the user's"));
}

TEST_EACH_METHOD(running_out_of_memory_leaks_nothing) {
  const Tensor p = lg::tensor({1.1, 0.6, 0.9});
  const auto f = [&](const Tensor& at) {
    return lg::odeint(Predation(), {1, 1}, {0, 1}, at, options);
  };
  const std::size_t peak = peak_bytes_of([&] { summed_gradient(f, p); });
  for (const std::size_t room : {peak / 8, peak / 2, peak - 1}) {
    const Headroom headroom(room);
    CHECK_THROWS(OutOfMemory, "", summed_gradient(f, p));
  }
}

TEST_EACH_METHOD(a_captured_derivative_is_not_lost) {
  const auto f = [&](const auto& x) {
    const auto rhs = [k = x[0]](double /*t*/, const auto& y) { return std::vector{-k * y[0]}; };
    return lg::odeint(rhs, x[1], {0, 1}, options)[1][0];
  };
  const auto with_constant_start = [&](const auto& x) {
    const auto rhs = [k = x[0]](double /*t*/, const auto& /*y*/) { return std::vector{k}; };
    return lg::odeint(rhs, 1, {0, 1}, options)[1][0];
  };
  const Numbers x = {1, 2};
  CHECK_THROWS(TapeError, "odeint: ", lg::gradient(f, x));
  CHECK_THROWS(TapeError, "", lg::hessian(f, x));
  CHECK_THROWS(TapeError, "odeint: ", lg::forward_jacobian<1>(f, x));
  CHECK_THROWS(TapeError, "odeint: ", lg::gradient(with_constant_start, x));

  const auto reads_tensor = [&](const Tensor& k) {
    const auto rhs = [k](double /*t*/, const auto& y) { return -k.item<double>() * y[0]; };
    return k * lg::odeint(rhs, lg::ones({1}), {0, 1}, options);
  };
  CHECK_THROWS(TapeError, "", summed_gradient(reads_tensor, lg::scalar(1.0)));
}

BOOST_AUTO_TEST_CASE(a_right_hand_side_that_has_changed_is_refused) {
  double stiffness = 1;
  const auto rhs = [&](double /*t*/, const auto& y, const auto& p) {
    return std::array{y[1], p[0] - stiffness * y[0]};
  };
  const auto f = [&](const auto& p) {
    const auto path = lg::odeint(rhs, {0, 0}, {0, 1}, p, {.sensitivity = OdeSensitivity::adjoint});
    stiffness += 1;
    return path[1][0];
  };
  CHECK_THROWS(TapeError, "something that it refers to has changed", lg::grad(f)(lg::zeros({1})));
  CHECK_THROWS(TapeError, "something that it refers to has changed", lg::gradient(f, Numbers{0}));
}

BOOST_AUTO_TEST_SUITE_END()
