#include "support.hpp"

namespace {

Tensor square_residual(const Tensor& x, const Tensor& theta) { return x * x - theta; }

Tensor heron(const Tensor& theta) {
  Tensor x = lg::ones_like(theta);
  for (int i = 0; i < 50; ++i) x = (x + theta / x) / 2;
  return x;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(transforms_custom_root, Fixture)

BOOST_AUTO_TEST_CASE(a_square_root_has_every_derivative_and_keeps_no_iteration) {
  const auto root = [](const Tensor& theta) {
    return lg::custom_root(square_residual, heron, theta);
  };
  CHECK_VALUES(lg::grad(lg::grad(lg::grad(root)))(4.0), {3.0 / 256});
  LEANGRAD_CHECK_RULE(root, 1 + lg::rand(rng, {2, 2}), RuleOptions{.max_saved_bytes = 64});
}

BOOST_AUTO_TEST_CASE(a_coupled_fixed_point_of_several_parameters) {
  const auto image = [](const Tensor& x, const Tensors& theta) {
    return lg::tanh(lg::matmul(theta[0], x) + theta[1]);
  };
  const auto iterate = [&](const Tensors& theta) {
    Tensor x = theta[1];
    for (int i = 0; i < 60; ++i) x = image(x, theta);
    return x;
  };
  const auto root = [&](const Tensor& w, const Tensor& b) {
    return lg::custom_root(
        [&](const Tensor& x, const Tensors& theta) { return image(x, theta) - x; }, iterate,
        Tensors{w, b});
  };
  LEANGRAD_CHECK_RULE(root, 0.15 * lg::rand(rng, {3, 3}), lg::randn(rng, 3));
}

BOOST_AUTO_TEST_CASE(a_matrix_free_solve_never_forms_the_jacobian) {
  const lg::RootOptions diagonal{.linear_solve = [](const lg::LinearMap& map, const Tensor& b) {
    return b / map(lg::ones_like(b));
  }};
  const auto root = [&](const Tensor& theta) {
    return lg::custom_root(square_residual, heron, theta, diagonal);
  };
  const Tensor theta = 1 + lg::rand(rng, 10'000);
  const std::size_t peak =
      peak_bytes_of([&] { CHECK_AGREES(lg::vjp(root, theta).pullback(2.0)[0], lg::rsqrt(theta)); });
  BOOST_CHECK_LT(peak, 1'000'000);
  LEANGRAD_CHECK_RULE(root, 1 + lg::rand(rng, 3));
}

BOOST_AUTO_TEST_CASE(what_is_no_regular_root_is_named) {
  const auto guess = [](const Tensor& theta) {
    return lg::custom_root(
        square_residual, [](const Tensor& t) { return t; }, theta);
  };
  CHECK_THROWS(DomainError, "custom_root: the solver must return a root", lg::grad(guess)(4.0));
  CHECK_THROWS(LinalgError, "Jacobian must not be singular", lg::grad(guess)(0.0));
  const auto captures = [](const Tensor& c) {
    return lg::custom_root([&](const Tensor& x, const Tensor& t) { return x * x - t * c; }, heron,
                           c);
  };
  CHECK_THROWS(TapeError, "custom_root: the function must not capture a tracked tensor",
               lg::grad(captures)(1.0));
  CHECK_THROWS(ShapeError, "the residual must have the root's shape [2]",
               lg::custom_root([](const Tensor& x, const Tensor& t) { return lg::sum(x - t); },
                               heron, lg::ones(2)));
}

BOOST_AUTO_TEST_SUITE_END()
