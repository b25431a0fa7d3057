#include "ops/pointwise/sweep.hpp"

BOOST_FIXTURE_TEST_SUITE(ops_elementary, Fixture)

constexpr Range any;
constexpr Range positive{0.2, 3};
constexpr Range within_one{-0.8, 0.8};

BOOST_AUTO_TEST_CASE(rules) {
  const auto chain = lg::fuse([](auto x) {
    const auto inner = lg::exp(lg::square(lg::tanh(1.5 * x + 0.5)));
    return -lg::sin(lg::sigmoid(lg::sqrt(lg::log1p(inner))));
  });
  check_rows({
      {"pow", OF_X(lg::pow(x[0], x[1])), 128, {positive, any}},
      {"pow to a number", OF_X(lg::pow(x[0], 3)), 64},
      {"pow to 2", OF_X(lg::pow(x[0], 2.0)), 64},
      {"pow of a number", OF_X(lg::pow(2.0, x[0])), 64},
      {"square", OF_X(lg::square(x[0])), 64},
      {"rsqrt", OF_X(lg::rsqrt(x[0])), 64, {positive}},
      {"reciprocal", OF_X(lg::reciprocal(x[0])), 64, {positive}},
      {"hypot", OF_X(lg::hypot(x[0], x[1])), 128, {any, any}},
      {"expm1", OF_X(lg::expm1(x[0])), 64},
      {"log2", OF_X(lg::log2(x[0])), 64, {positive}},
      {"log10", OF_X(lg::log10(x[0])), 64, {positive}},
      {"log1mexp", OF_X(lg::log1mexp(x[0])), 64, {{-3, -0.2}}},
      {"logaddexp", OF_X(lg::logaddexp(x[0], x[1])), 128, {any, any}},
      {"xlogy", OF_X(lg::xlogy(x[0], x[1])), 128, {any, positive}},
      {"xlog1py", OF_X(lg::xlog1py(x[0], x[1])), 128, {any, within_one}},
      {"logsigmoid", OF_X(lg::logsigmoid(x[0])), 64},
      {"logit", OF_X(lg::logit(x[0])), 64, {{0.1, 0.9}}},
      {"logit with eps", OF_X(lg::logit(x[0], {.eps = 0.2})), 64, {{0, 1}}},
      {"sin", OF_X(lg::sin(x[0])), 64},
      {"cos", OF_X(lg::cos(x[0])), 64},
      {"tan", OF_X(lg::tan(x[0])), 64, {within_one}},
      {"asin", OF_X(lg::asin(x[0])), 64, {within_one}},
      {"acos", OF_X(lg::acos(x[0])), 64, {within_one}},
      {"atan", OF_X(lg::atan(x[0])), 64},
      {"atan2", OF_X(lg::atan2(x[0], x[1])), 128, {positive, any}},
      {"sinh", OF_X(lg::sinh(x[0])), 64},
      {"cosh", OF_X(lg::cosh(x[0])), 64},
      {"tanh", OF_X(lg::tanh(x[0])), 64},
      {"asinh", OF_X(lg::asinh(x[0])), 64},
      {"acosh", OF_X(lg::acosh(x[0])), 64, {{1.2, 4}}},
      {"atanh", OF_X(lg::atanh(x[0])), 64, {within_one}},
      {"ten fused operations", [&](const Tensors& x) { return chain(x[0]); }, 64},
  });
}

BOOST_AUTO_TEST_CASE(powers_of_zero_have_their_limits) {
  const Tensor p = lg::tensor({0.0, 1.0, 2.0, 0.5});
  const auto power = [&](const Tensor& x) { return lg::pow(x, p); };
  CHECK_VALUES(power(lg::zeros(4)), {1, 0, 0, 0});
  CHECK_VALUES(derivative(power)(lg::zeros(4)), {0, 1, 0, inf});
  CHECK_VALUES(derivative(power, 2)(lg::zeros(4)), {0, 0, 2, -inf});
  CHECK_VALUES(partials(OF_X(lg::pow(x[0], x[1])), {lg::zeros(4), p})[1], {-inf, 0, 0, 0});

  const Tensor zero = lg::scalar(0.0);
  for (const auto& [exponent, slope] : {std::pair{0.0, 0.0}, {1, 1}, {2, 0}, {0.5, inf}}) {
    const auto eager = [p = exponent](const Tensor& x) { return lg::pow(x, p); };
    const auto fused = lg::fuse([p = exponent](auto x) { return lg::pow(x, p); });
    CHECK_VALUES(derivative(eager)(zero), {slope});
    CHECK_VALUES(derivative(fused)(zero), {slope});
  }
  CHECK_VALUES(derivative(OF_ONE(lg::pow(0.0, x)), 2)(lg::tensor({1.0, 2.0})), {0, 0});
  CHECK_VALUES(derivative(OF_ONE(lg::pow(inf, x)))(lg::scalar(-1.0)), {0});
  CHECK_VALUES(derivative(OF_ONE(lg::pow(x, 3)), 3)(zero), {6});
  CHECK_VALUES(derivative(OF_ONE(lg::pow(x, 3)), 4)(zero), {0});
}

BOOST_AUTO_TEST_CASE(pow_takes_numbers_and_squares_exactly) {
  const Tensor x = lg::randn(rng, {1001});
  CHECK_VALUES(lg::pow(x, 2.0), (x * x).to_vector(), 0);
  CHECK_VALUES(derivative(OF_ONE(lg::pow(x, 2.0)))(x), (2 * x).to_vector(), 0);
  CHECK_VALUES(lg::pow(lg::tensor({-3.0, -3.0, -3.0}), lg::tensor({2.0, 3.0, 0.5})),
               {9, -27, not_a_number});
  CHECK_VALUES(lg::pow(2, lg::arange(3, {.dtype = lg::i64}) - 1), {0.5, 1, 2});
  BOOST_CHECK_EQUAL(lg::pow(x.to(lg::f32), 0.5).dtype(), lg::f32);
  BOOST_CHECK_EQUAL(lg::pow(2, 10), 1024);
}

BOOST_AUTO_TEST_CASE(polar_coordinates_have_gradients_at_the_origin_and_at_infinity) {
  const Tensors point = {lg::tensor({0.0, -inf, 0.0}), lg::tensor({0.0, 1.0, 2.0})};
  constexpr double largest = std::numeric_limits<double>::max();
  CHECK_VALUES(lg::hypot(lg::tensor({5e-324, -1.0}), lg::scalar(-largest)), {largest, largest});
  const Tensors radial = partials(OF_X(lg::hypot(x[0], x[1])), point);
  CHECK_VALUES(radial[0], {0, -1, 0});
  CHECK_VALUES(radial[1], {0, 0, 1});
  const Tensors angular = partials(OF_X(lg::atan2(x[0], x[1])), point);
  CHECK_VALUES(angular[0], {0, 0, 0.5});
  CHECK_VALUES(angular[1], {0, 0, 0});
  CHECK_VALUES(derivative([&](const Tensor& a) { return lg::hypot(a, point[1]); }, 2)(point[0]),
               {0, 0, 0.5});
}

BOOST_AUTO_TEST_CASE(an_impossible_term_leaves_logaddexp_alone) {
  const auto nested = OF_X(lg::logaddexp(lg::logaddexp(x[0], x[1]), x[2]));
  const Tensors terms = {lg::scalar(-inf), lg::scalar(-inf), lg::scalar(1.5)};
  CHECK_VALUES(nested(terms), {1.5});
  const Tensors gradient = partials(nested, terms);
  CHECK_VALUES(gradient[0], {0});
  CHECK_VALUES(gradient[1], {0});
  CHECK_VALUES(gradient[2], {1});
}

BOOST_AUTO_TEST_CASE(logaddexp_is_smooth_at_a_tie) {
  const Tensor b = lg::tensor({-inf, 1.0, inf});
  const auto f = [&](const Tensor& a) { return lg::logaddexp(a, b); };
  CHECK_VALUES(f(b), {-inf, 1 + std::log(2.0), inf});
  CHECK_VALUES(derivative(f)(b), {0.5, 0.5, 0.5});
  CHECK_VALUES(derivative(f, 2)(b), {0.25, 0.25, 0.25});
}

BOOST_AUTO_TEST_CASE(a_zero_weight_silences_its_logarithm) {
  const Tensor y = lg::tensor({0.0, 2.0, inf});
  for (const int order : {0, 1, 2}) {
    CHECK_VALUES(derivative(OF_ONE(lg::xlogy(0, x)), order)(y), {0, 0, 0});
    CHECK_VALUES(derivative(OF_ONE(lg::xlog1py(0, x)), order)(y - 1), {0, 0, 0});
  }
  const auto of_both = [](const Tensor& x) { return lg::xlogy(x[0], x[1]); };
  CHECK_VALUES(lg::hessian(of_both)(lg::tensor({0.0, 2.0})), {0, 0.5, 0.5, 0});
}

BOOST_AUTO_TEST_CASE(logit_can_keep_away_from_its_poles) {
  const double edge = std::log(9.0);
  CHECK_VALUES(lg::logit(lg::tensor({-1.0, 0.0, 0.5, 1.0}), {.eps = 0.1}), {-edge, -edge, 0, edge});
}

BOOST_AUTO_TEST_CASE(second_derivatives_keep_their_digits) {
  const Tensor x = lg::tensor({1e-20, 20.0, inf});
  const double tail = std::exp(-40.0);
  CHECK_VALUES(derivative(OF_ONE(lg::tanh(x)))(x), {1, 4 * tail, 0});
  CHECK_VALUES(derivative(OF_ONE(lg::tanh(x)), 2)(x), {-2e-20, -8 * tail, 0});
  CHECK_VALUES(derivative(OF_ONE(lg::atan(x)), 2)(x), {-2e-20, -40.0 / 401 / 401, 0});
  CHECK_VALUES(derivative(OF_ONE(lg::asinh(x)), 2)(x), {-1e-20, -20 / std::pow(401, 1.5), 0});
  CHECK_VALUES(derivative(OF_ONE(lg::log1mexp(x)), 2)(-2 * x), {-0.25e40, -tail, 0});
  CHECK_VALUES(derivative(OF_ONE(lg::logsigmoid(x)), 2)(2 * x), {-0.25, -tail, 0});
  CHECK_VALUES(derivative(OF_ONE(lg::acosh(x)), 2)(lg::tensor({1.0, inf})), {-inf, 0});

  const Tensor inside = lg::tensor({1e-20, 1.0});
  CHECK_VALUES(derivative(OF_ONE(lg::asin(x)), 2)(inside), {1e-20, inf});
  CHECK_VALUES(derivative(OF_ONE(lg::atanh(x)), 2)(inside), {2e-20, inf});
}

BOOST_AUTO_TEST_SUITE_END()
