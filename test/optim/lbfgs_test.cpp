#include "support.hpp"

namespace {

using lg::optim::LBFGS;
using lg::optim::Status;

Tensor rosenbrock(const Tensor& x) {
  const Tensor head = lg::slice(x, 0, 0, -1);
  const Tensor valley = lg::slice(x, 0, 1, x.size(0)) - head * head;
  return lg::sum(100 * valley * valley + (1 - head) * (1 - head));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(optim_lbfgs, Fixture)

BOOST_AUTO_TEST_CASE(follows_the_rosenbrock_valley) {
  const auto best = LBFGS({.tolerance_grad = 1e-10}).minimize(rosenbrock, lg::tensor({-1.2, 1.0}));
  BOOST_CHECK(best.converged());
  CHECK_VALUES(best.x, {1, 1}, 1e-9);
  BOOST_CHECK_LT(best.evaluations, 70);
  const auto single =
      LBFGS({.tolerance_grad = 1e-3}).minimize(rosenbrock, lg::zeros(10, {.dtype = lg::f32}));
  CHECK_VALUES(single.x, std::vector(10, 1.0), 1e-2);
}

BOOST_AUTO_TEST_CASE(converges_below_the_rounding_of_the_value) {
  const Tensor scales = lg::arange(1, 21);
  const auto f = [&](const Tensor& x) { return 1e9 + lg::sum(scales * (lg::exp(x) - 2 * x)); };
  const auto best = LBFGS({.tolerance_grad = 1e-11}).minimize(f, lg::zeros(20));
  BOOST_CHECK(best.converged());
  CHECK_VALUES(best.x, std::vector(20, std::log(2.0)), 1e-11);
}

BOOST_AUTO_TEST_CASE(steps_back_into_the_domain) {
  const Tensor y = lg::tensor({-0.01, 0.01});
  const auto throwing = [&](const Tensor& sigma) {
    return -dist::Normal(0.0, sigma).log_prob_sum(y);
  };
  const auto not_finite = [](const Tensor& x) { return 100 * x - lg::log(x); };
  CHECK_VALUES(LBFGS().minimize(throwing, lg::scalar(0.5)).x, {0.01}, 1e-8);
  CHECK_VALUES(LBFGS().minimize(not_finite, lg::scalar(0.5)).x, {0.01}, 1e-8);
}

BOOST_AUTO_TEST_CASE(says_why_it_stopped) {
  const auto cut_short = LBFGS({.max_iter = 3}).minimize(rosenbrock, lg::zeros(5));
  BOOST_CHECK_EQUAL(cut_short.status, Status::iteration_limit);
  BOOST_CHECK_EQUAL(cut_short.iterations, 3);
  const auto kinked = [](const Tensor& x) { return lg::where(x > 0, x, -x); };
  BOOST_CHECK_EQUAL(LBFGS().minimize(kinked, lg::scalar(0.0)).status, Status::no_progress);
  BOOST_CHECK(!LBFGS({.max_iter = 20})
                   .minimize([](const Tensor& x) { return x; }, lg::scalar(0.0))
                   .converged());
}

BOOST_AUTO_TEST_CASE(bad_problems_are_named) {
  CHECK_THROWS(DomainError, "history_size at least 1", LBFGS({.history_size = 0}));
  CHECK_THROWS(DomainError, "must be finite at the start",
               LBFGS().minimize(rosenbrock, lg::full(2, inf)));
  CHECK_THROWS(ShapeError, "LBFGS: the loss must have one element",
               LBFGS().minimize([](const Tensor& x) { return x; }, lg::ones(2)));
  const auto nested = [](const Tensor& a) {
    return LBFGS().minimize([&](const Tensor& x) { return (x - a) * (x - a); }, lg::scalar(0.0)).x;
  };
  CHECK_THROWS(TapeError, "no outer tape may track", lg::grad(nested)(1.0));
}

BOOST_AUTO_TEST_SUITE_END()
