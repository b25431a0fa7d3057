#include <algorithm>

#include "ops/table.hpp"

namespace {

template <class F>
Tensor slopes(F f, const std::vector<double>& x) {
  return lg::grad([&](const Tensor& a) { return lg::sum(f(a)); })(lg::tensor(x));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ops_reduce, Fixture)

BOOST_AUTO_TEST_CASE(rules) {
  check_rows({
      {"prod", OF_X(lg::prod(x[0], 0)), 64},
      {"prod of all", OF_X(lg::prod(x[0])), 64},
      {"amax", OF_X(lg::amax(x[0], -1)), 1},
      {"amin", OF_X(lg::amin(x[0], 0, {.keepdim = true})), 1},
      {"var", OF_X(lg::var(x[0], 1)), 64.2},
      {"std", OF_X(lg::std(x[0], {.correction = 0})), 64.1},
      {"norm", OF_X(lg::norm(x[0], 0)), 64.3},
      {"1-norm", OF_X(lg::norm(x[0], {.p = 1})), 2},
      {"3-norm", OF_X(lg::norm(x[0], 1, {.p = 3})), 64.6},
      {"infinity norm", OF_X(lg::norm(x[0], 1, {.p = inf})), 3.2},
      {"logsumexp", OF_X(lg::logsumexp(x[0], 1)), 64.2},
      {"softmax", OF_X(lg::softmax(x[0], 0)), 64},
      {"log_softmax", OF_X(lg::log_softmax(x[0], {0, 1})), 64},
      {"cumsum", OF_X(lg::cumsum(x[0], 0)), 0},
      {"cumprod", OF_X(lg::cumprod(x[0], 1)), 64},
      {"logcumsumexp", OF_X(lg::logcumsumexp(x[0], -1)), 64},
  });
}

BOOST_AUTO_TEST_CASE(values_by_hand) {
  const Tensor x = lg::tensor({1.0, -2.0, 4.0, 3.0, 0.0, -4.0}, {2, 3});
  CHECK_VALUES(lg::prod(x, 1), {-8, 0});
  CHECK_VALUES(lg::argmax(x), {2});
  CHECK_VALUES(lg::argmin(x, 0), {0, 0, 1});
  CHECK_VALUES(lg::var(x, 0), {2, 2, 32});
  CHECK_VALUES(lg::std(x, 1, {.correction = 0}), {std::sqrt(6.0), std::sqrt(74.0) / 3});
  CHECK_VALUES(lg::norm(x, {0, 1}), {std::sqrt(46.0)});
  CHECK_VALUES(lg::norm(x, 1, {.p = 3}), {std::cbrt(73.0), std::cbrt(91.0)});
  CHECK_VALUES(lg::norm(x, 1, {.p = -1}), {4.0 / 7, 0});
  CHECK_VALUES(lg::norm(x, {.p = 0}), {5});
  CHECK_VALUES(lg::all(x, 1), {1, 0});
  CHECK_VALUES(lg::any(x > 3, 0), {0, 0, 1});
  CHECK_VALUES(lg::cumsum(x, 1), {1, -1, 3, 3, 3, -1});
  CHECK_VALUES(lg::cumprod(x.to(lg::i64), 0), {1, -2, 4, 3, 0, -16});
  CHECK_VALUES(lg::softmax(lg::log(lg::tensor({1.0, 3.0})), 0), {0.25, 0.75});
  CHECK_VALUES(lg::exp(lg::logcumsumexp(lg::log(lg::arange(1, 4)), 0)), {1, 3, 6});
}

BOOST_AUTO_TEST_CASE(large_strided_reductions_agree_with_loops, CPU_ONLY) {
  for (const lg::DType dtype : {lg::i64, lg::f32, lg::f64}) {
    const Tensor x =
        lg::flip(lg::permute((1000 * lg::randn(rng, {300, 3, 90})).to(dtype), {2, 0, 1}), 1);
    for (const int axis : {0, 1, 2}) {
      const Tensors layers = lg::unbind(x, axis);
      Tensor largest = layers[0];
      Tensor position = lg::zeros(largest.shape());
      Tensors sums = {layers[0].to(lg::f64)};
      for (std::size_t i = 1; i < layers.size(); ++i) {
        position = lg::where(layers[i] > largest, i, position);
        largest = lg::maximum(largest, layers[i]);
        sums.push_back(sums.back() + layers[i]);
      }
      CHECK_AGREES(lg::amax(x, axis), largest, 0);
      CHECK_AGREES(lg::amin(-x, axis), -largest, 0);
      CHECK_AGREES(lg::argmax(x, axis), position, 0);
      CHECK_AGREES(lg::cumsum(x, axis), lg::stack(sums, axis).to(dtype), 0);
    }
    CHECK_VALUES(lg::amax(x), {std::ranges::max(x.to_vector())}, 0);
  }
  CHECK_VALUES(lg::prod(lg::full(100'000, 1 + 0x1p-20)), {1.1000629287977000}, 1e-10);
}

BOOST_AUTO_TEST_CASE(products_are_right_at_zeros) {
  const auto product = [](const Tensor& x) { return lg::prod(x); };
  CHECK_VALUES(slopes(product, {5, 0, -3}), {0, -15, 0});
  CHECK_VALUES(slopes(product, {0, 7, 0}), {0, 0, 0});
  CHECK_VALUES(lg::hessian(product)(lg::tensor({0.0, 7.0, 0.0})), {0, 0, 7, 0, 0, 0, 7, 0, 0});
  const Tensor zeros = lg::tensor({2.0, 0.0, 3.0, 0.0, 0.0, 1.5, 0.0, -1.0}, {2, 2, 2});
  LEANGRAD_CHECK_RULE(
      [](const Tensor& x) {
        return lg::prod(x, {0, 2});
      },
      zeros, RuleOptions{.order = 3});
  LEANGRAD_CHECK_RULE(
      [](const Tensor& x) {
        return lg::cumprod(lg::reshape(x, {2, 4}), 1);
      },
      zeros, RuleOptions{.order = 3});
}

BOOST_AUTO_TEST_CASE(ties_share_the_gradient) {
  CHECK_VALUES(slopes([](const Tensor& x) { return lg::amax(x); }, {4, 1, 4}), {0.5, 0, 0.5});
  CHECK_VALUES(slopes([](const Tensor& x) { return lg::amin(x); }, {-inf, -inf, 4}), {0.5, 0.5, 0});
  CHECK_VALUES(slopes([](const Tensor& x) { return lg::norm(x, {.p = inf}); }, {4, 1, -4}),
               {0.5, 0, -0.5});
  CHECK_VALUES(slopes(
                   [](const Tensor& x) {
                     return lg::amax(lg::expand(x, {1'000'000'000, 2}));
                   },
                   {1, 2}),
               {0, 1});
}

BOOST_AUTO_TEST_CASE(a_norm_of_zero_has_gradient_zero) {
  for (const double p : {1.0, 1.5, 2.0, 3.0, inf}) {
    CHECK_VALUES(slopes([p](const Tensor& x) { return lg::norm(x, {.p = p}); }, {0, 0, 0}),
                 {0, 0, 0});
    CHECK_VALUES(
        slopes([p](const Tensor& x) { return lg::square(lg::norm(x, {.p = p})); }, {0, 0, 0}),
        {0, 0, 0});
  }
  CHECK_VALUES(slopes([](const Tensor& x) { return lg::std(x); }, {2, 2, 2}), {0, 0, 0});
  CHECK_VALUES(lg::hessian([](const Tensor& x) { return lg::std(x) + lg::norm(x); })(lg::zeros(2)),
               {0, 0, 0, 0});
}

BOOST_AUTO_TEST_CASE(scale_does_not_matter) {
  for (const double scale : {1e-300, 1e300}) {
    CHECK_VALUES(lg::norm(lg::tensor({3 * scale, 4 * scale})), {5 * scale});
    CHECK_VALUES(lg::std(lg::tensor({scale, 2 * scale, 3 * scale})), {scale});
    CHECK_VALUES(slopes([](const Tensor& x) { return lg::norm(x); }, {3 * scale, 4 * scale}),
                 {0.6, 0.8});
  }
  CHECK_VALUES(lg::norm(lg::tensor({inf, 1.0})), {inf});
  CHECK_VALUES(lg::var(1e15 + lg::arange(3)), {1});
  CHECK_VALUES(lg::logsumexp(lg::tensor({0.0, -50.0})), {std::exp(-50.0)});
  CHECK_VALUES(lg::log_softmax(lg::tensor({1e4, 1e4 - 50}), 0), {-std::exp(-50.0), -50});
  CHECK_VALUES(slopes([](const Tensor& x) { return lg::logsumexp(x); }, {1e300, 1e300}),
               {0.5, 0.5});
  CHECK_VALUES(slopes([](const Tensor& x) { return lg::logcumsumexp(x, 0); }, {-1000, 1000, 1000}),
               {1, 1.5, 0.5});
}

BOOST_AUTO_TEST_CASE(a_product_comes_back_from_out_of_range) {
  const auto product = [](const Tensor& x) { return lg::prod(x); };
  const auto last = [](const Tensor& x) { return lg::cumprod(x, 0)[-1]; };
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    for (const int sign : {1, -1}) {
      const double a = std::ldexp(1.0, sign * (dtype == lg::f64 ? 700 : 100));
      const Tensor x = lg::tensor({a, -3 * a, 1 / a, 1 / a}).to(dtype);
      const std::vector<double> others = {-3 / a, 1 / a, -3 * a, -3 * a};
      CHECK_VALUES(product(x), {-3});
      CHECK_VALUES(last(x), {-3});
      CHECK_VALUES(lg::grad(product)(x), others);
      CHECK_VALUES(lg::grad(last)(x), others);
      CHECK_VALUES(lg::compile(lg::grad(product))(x), others);
      CHECK_VALUES(lg::hessian(product)(x)[0][2], {-3});
      const Tensor with_zero = lg::cat({x, lg::zeros(1, {.dtype = dtype})});
      CHECK_VALUES(product(with_zero), {0});
      CHECK_VALUES(lg::grad(product)(with_zero), {0, 0, 0, 0, -3});
      CHECK_VALUES(lg::grad(last)(with_zero), {0, 0, 0, 0, -3});
    }
  }
  // The product itself underflows.
  const Tensor small = lg::tensor({1e-200, 1e-200, 2.0});
  CHECK_VALUES(lg::grad(product)(small), {2e-200, 2e-200, 0});
  CHECK_VALUES(lg::grad(last)(small), {2e-200, 2e-200, 0});
  LEANGRAD_CHECK_RULE(
      lg::compile([](const Tensor& x) { return lg::cumprod(x, 1) * lg::prod(x, 0); }),
      lg::randn(rng, {3, 4}), RuleOptions{.max_saved_bytes = 96});
}

// The factors are signed powers of two, so their products are known from sums of integers.
BOOST_AUTO_TEST_CASE(products_of_any_size_are_exact) {
  const auto power = [](const Tensor& exponents, lg::DType dtype) {
    std::vector<double> powers = exponents.to_vector();
    for (double& each : powers) each = std::ldexp(1.0, static_cast<int>(each));
    return lg::tensor(powers, exponents.shape()).to(dtype);
  };
  const auto check = [&](const Shape& half, int axis, lg::DType dtype, double reach) {
    const Tensor outward = lg::round(reach * (2 * lg::rand(rng, half) - 0.5) / 1.5);
    const Tensor exponents = lg::cat({outward, -outward}, axis);
    const Tensor signs = lg::where(lg::rand(rng, exponents.shape()) < 0.5, -1.0, 1.0);
    const Tensor running_signs = lg::pow(-1.0, lg::cumsum(signs < 0, axis));
    const Tensor last_signs = lg::slice(running_signs, axis, -1, signs.size(axis));
    const Tensor x = (signs * power(exponents, dtype)).to(dtype);

    const auto product = [=](const Tensor& a) { return lg::prod(a, axis, {.keepdim = true}); };
    const auto running = [=](const Tensor& a) { return lg::cumprod(a, axis); };
    const auto gradient = lg::grad([=](const Tensor& a) { return lg::sum(product(a)); });
    CHECK_VALUES(product(x), last_signs.to_vector(), 0);
    CHECK_VALUES(lg::compile(product)(x), last_signs.to_vector(), 0);
    CHECK_VALUES(running(x),
                 (running_signs * power(lg::cumsum(exponents, axis), dtype)).to_vector(), 0);
    CHECK_VALUES(gradient(x), (last_signs / x).to_vector(), 0);
    CHECK_VALUES(lg::compile(gradient)(x), (last_signs / x).to_vector(), 0);

    const Tensor with_zero = lg::cat({x, 0 * product(x), x}, axis);
    BOOST_CHECK(!lg::any(product(with_zero)).item<bool>());
    CHECK_VALUES(lg::select(gradient(with_zero), axis, x.size(axis)),
                 std::vector(last_signs.numel(), 1.0), 0);
  };
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    for (const double reach : {1.0, dtype == lg::f64 ? 1000.0 : 120.0}) {
      check(150, 0, dtype, reach);
      check({5, 10}, 1, dtype, reach);
      check({3, 40}, 0, dtype, reach);
    }
  }
  CHECK_VALUES(lg::cumprod(lg::tensor({0x3p-1074, 0x1p-3, 0x1p1000, 0x1p77}), 0),
               {0x3p-1074, 0, 0x3p-77, 3}, 0);
  CHECK_VALUES(lg::prod(lg::tensor({1e-300, 1e-300, -inf})), {-inf});
}

BOOST_AUTO_TEST_CASE(infinities_give_limits_and_never_nan) {
  const auto nested = [](const Tensor& x) {
    return lg::logsumexp(lg::stack({lg::logsumexp(lg::slice(x, 0, 0, 2)), x[2]}));
  };
  CHECK_VALUES(nested(lg::tensor({-inf, -inf, 1.5})), {1.5});
  CHECK_VALUES(slopes(nested, {-inf, -inf, 1.5}), {0, 0, 1});
  CHECK_VALUES(slopes([](const Tensor& x) { return lg::logsumexp(x); }, {-inf, -inf}), {0.5, 0.5});
  CHECK_VALUES(slopes([](const Tensor& x) { return lg::logsumexp(x); }, {inf, 1}), {1, 0});
  CHECK_VALUES(
      slopes([](const Tensor& x) { return lg::logcumsumexp(x, 0)[-1]; }, {-inf, -inf, 1.5}),
      {0, 0, 1});
  CHECK_VALUES(slopes([](const Tensor& x) { return lg::log_softmax(x, 0)[1]; }, {-inf, 0, 0}),
               {0, 0.5, -0.5});
  CHECK_VALUES(lg::softmax(lg::tensor({inf, 0.0, inf}), 0), {0.5, 0, 0.5});
  CHECK_VALUES(lg::logcumsumexp(lg::tensor({-inf, -inf, 2.0, inf, inf}), 0),
               {-inf, -inf, 2, inf, inf});
}

BOOST_AUTO_TEST_CASE(nan_spreads) {
  const Tensor x = lg::where(lg::arange(5000) == 77, not_a_number, lg::rand(rng, 5000));
  for (const Tensor& y : {lg::amax(x), lg::amin(x), lg::prod(x), lg::norm(x), lg::logsumexp(x),
                          lg::logcumsumexp(x, 0)[-1]}) {
    CHECK_VALUES(y, {not_a_number});
  }
  CHECK_VALUES(lg::stack({lg::argmax(x), lg::argmin(x)}), {77, 77});
}

BOOST_AUTO_TEST_CASE(long_f32_reductions_keep_their_digits, LARGE) {
  constexpr double t = 0.10000000149011612;
  const Tensor x = lg::full({1'000'000, 3}, 0.1, {.dtype = lg::f32});
  CHECK_VALUES(lg::cumsum(x, 0)[-1], std::vector(3, 1e6 * t), 1e-5);
  CHECK_VALUES(lg::norm(x, 0), std::vector(3, 1e3 * t), 1e-5);
  CHECK_VALUES(lg::logsumexp(lg::cat({x, 0 * x}), 0),
               std::vector(3, std::log(1e6 * (1 + std::exp(t)))), 1e-5);
  CHECK_VALUES(lg::var(lg::cat({x, -x}), 0, {.correction = 0}), std::vector(3, t * t), 1e-5);
  const Tensor first = lg::zeros(1'000'000, {.dtype = lg::i64});
  CHECK_VALUES(lg::index_add(lg::zeros({1, 3}, {.dtype = lg::f32}), 0, first, x),
               std::vector(3, 1e6 * t), 1e-5);
}

BOOST_AUTO_TEST_CASE(empty_axes) {
  const Tensor none = lg::zeros({0, 2});
  CHECK_VALUES(lg::prod(none, 0), {1, 1});
  CHECK_VALUES(lg::logsumexp(none), {-inf});
  CHECK_VALUES(lg::norm(none, 0), {0, 0});
  CHECK_VALUES(lg::var(none), {not_a_number});
  CHECK_VALUES(lg::stack({lg::any(none), lg::all(none)}), {0, 1});
  const auto f = [](const Tensor& x) {
    return lg::sum(lg::amax(x, 1) + lg::prod(x, 1) +
                   lg::logsumexp(lg::cumprod(lg::softmax(x, 0), 0), 1));
  };
  BOOST_CHECK_EQUAL(lg::grad(f)(none).shape(), Shape(0, 2));
  CHECK_THROWS(ShapeError, "amax: the reduced axes must not be empty, got shape [0, 2]",
               lg::amax(none, 0));
  CHECK_THROWS(ShapeError, "argmin: the reduced axes must not be empty", lg::argmin(none));
  CHECK_THROWS(ShapeError, "cumsum: the axis must be in [-2, 1], got 2", lg::cumsum(none, 2));
}

BOOST_AUTO_TEST_SUITE_END()
