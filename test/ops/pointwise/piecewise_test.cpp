#include "ops/pointwise/sweep.hpp"

BOOST_FIXTURE_TEST_SUITE(ops_piecewise, Fixture)

constexpr Range any;

BOOST_AUTO_TEST_CASE(rules) {
  check_rows({
      {"abs", OF_X(lg::abs(x[0])), 2},
      {"sign", OF_X(lg::sign(x[0])), 0},
      {"floor", OF_X(lg::floor(x[0])), 0},
      {"ceil", OF_X(lg::ceil(x[0])), 0},
      {"round", OF_X(lg::round(x[0])), 0},
      {"relu", OF_X(lg::relu(x[0])), 1},
      {"minimum", OF_X(lg::minimum(x[0], x[1])), 2, {any, any}},
      {"maximum", OF_X(lg::maximum(x[0], x[1])), 2, {any, any}},
      {"clamp", OF_X(lg::clamp(x[0], -1, 0.5)), 1},
      {"clamp by tensors", OF_X(lg::clamp(x[0], x[1], x[2])), 2, {any, {-2, 1}, {-1, 2}}},
      {"clamp_min", OF_X(lg::clamp_min(x[0], x[1])), 1, {any, any}},
      {"clamp_max", OF_X(lg::clamp_max(x[0], x[1])), 1, {any, any}},
      {"logical_xor",
       OF_X(lg::where(lg::logical_xor(x[0] > 0, x[1] > 0), x[0], x[1])),
       1,
       {any, any}},
      {"isnan", OF_X(lg::where(lg::isnan(lg::sqrt(lg::detach(x[0]))), 0, x[0])), 1},
      {"isinf", OF_X(lg::where(lg::isinf(x[0]), 0, x[0])), 1},
      {"isfinite", OF_X(lg::where(lg::isfinite(x[0]), x[0], 0)), 1},
  });
}

BOOST_AUTO_TEST_CASE(kinks_follow_their_conventions) {
  const Tensor x = lg::tensor({-1.0, 0.0, 1.0, 2.0});
  CHECK_VALUES(derivative(OF_ONE(lg::abs(x)))(x), {-1, 0, 1, 1});
  CHECK_VALUES(derivative(OF_ONE(lg::relu(x)))(x), {0, 0, 1, 1});
  CHECK_VALUES(derivative(OF_ONE(lg::maximum(x, 0)))(x), {0, 0.5, 1, 1});
  CHECK_VALUES(derivative(OF_ONE(lg::minimum(x, 0)))(x), {1, 0.5, 0, 0});
  CHECK_VALUES(derivative(OF_ONE(lg::clamp(x, 0, 1)))(x), {0, 1, 1, 0});
  CHECK_VALUES(derivative(OF_ONE(lg::clamp_min(x, 0)))(x), {0, 1, 1, 1});
  CHECK_VALUES(derivative(OF_ONE(lg::clamp_max(x, 0)))(x), {1, 1, 0, 0});
  CHECK_VALUES(lg::round(lg::tensor({-2.5, -0.5, 0.5, 1.5, 2.5})), {-2, 0, 0, 2, 2});
}

BOOST_AUTO_TEST_CASE(crossed_bounds_give_the_upper_one) {
  const auto clamp = OF_X(lg::clamp(x[0], x[1], x[2]));
  const Tensors arguments = {lg::tensor({-1.0, 1.0, 3.0}), lg::scalar(2.0), lg::scalar(0.0)};
  CHECK_VALUES(clamp(arguments), {0, 0, 0});
  const Tensors gradient = partials(clamp, arguments);
  CHECK_VALUES(gradient[0], {0, 0, 0});
  CHECK_VALUES(gradient[1], {0});
  CHECK_VALUES(gradient[2], {3});
}

BOOST_AUTO_TEST_CASE(nan_is_never_dropped) {
  for (const double y : {lg::minimum(not_a_number, 1), lg::minimum(1, not_a_number),
                         lg::maximum(not_a_number, 1), lg::maximum(1, not_a_number),
                         lg::clamp(not_a_number, 0, 1), lg::clamp(2, not_a_number, 1)}) {
    BOOST_CHECK(std::isnan(y));
  }
}

BOOST_AUTO_TEST_CASE(integers_stay_exact) {
  using Integers = std::vector<std::int64_t>;
  constexpr std::int64_t big = (std::int64_t{1} << 60) + 1;
  const Tensor x = lg::tensor(Integers{-big, 0, big});
  const auto is = [](const Tensor& y, const Integers& expected) {
    return y.dtype() == lg::i64 && y.to_vector<std::int64_t>() == expected;
  };
  BOOST_CHECK(is(lg::abs(x), {big, 0, big}));
  BOOST_CHECK(is(lg::sign(x), {-1, 0, 1}));
  BOOST_CHECK(is(lg::floor(lg::ceil(lg::round(x))), {-big, 0, big}));
  BOOST_CHECK(is(lg::relu(x), {0, 0, big}));
  BOOST_CHECK(is(lg::minimum(x, 1), {-big, 0, 1}));
  BOOST_CHECK(is(lg::maximum(x, -1), {-1, 0, big}));
  BOOST_CHECK(is(lg::clamp(x, 1 - big, big - 1), {1 - big, 0, big - 1}));
  BOOST_CHECK(is(lg::square(lg::clamp(x, -3, 2'000'000'001)), {9, 0, 4'000'000'004'000'000'001}));
  const auto guarded = lg::fuse([](auto a) { return lg::where(lg::isinf(a), 0, lg::detach(a)); });
  BOOST_CHECK(is(guarded(x), {-big, 0, big}));
  CHECK_VALUES(lg::clamp(x, -0.5, 0.5), {-0.5, 0, 0.5});
}

BOOST_AUTO_TEST_CASE(predicates_classify_every_number) {
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    const Tensor x = lg::tensor({-inf, -3e38, 0.0, 1e-45, inf, not_a_number}).to(dtype);
    CHECK_VALUES(lg::isnan(x), {0, 0, 0, 0, 0, 1});
    CHECK_VALUES(lg::isinf(x), {1, 0, 0, 0, 1, 0});
    CHECK_VALUES(lg::isfinite(x), {0, 1, 1, 1, 0, 0});
    CHECK_VALUES(lg::logical_xor(x < 0, lg::isinf(x)), {0, 1, 0, 0, 1, 0});
    BOOST_CHECK_EQUAL(lg::isfinite(x).dtype(), lg::boolean);
    CHECK_THROWS(TypeError, "logical_xor: a condition must be boolean", lg::logical_xor(x, x > 0));
  }
  BOOST_CHECK(lg::isinf(inf) && lg::isfinite(3) && !lg::isnan(inf));
}

BOOST_AUTO_TEST_CASE(detach_shares_storage_and_leaves_every_tape) {
  lg::Tape outer;
  lg::Tape inner;
  const Tensor x = inner.watch(outer.watch(lg::ones(1000)));
  BOOST_CHECK_EQUAL(peak_bytes_of([&] { BOOST_CHECK(!lg::detach(x).requires_grad()); }), 0);
  BOOST_CHECK_EQUAL(inner.memory().saved_bytes, 0);
  CHECK_THROWS(TypeError, "detach: a tensor must be defined", lg::detach(Tensor()));
}

BOOST_AUTO_TEST_CASE(detach_stops_every_order_inside_fuse_too) {
  const auto f = [](auto a) { return lg::where(lg::detach(a > 0), a * a * lg::detach(a * a), a); };
  const Tensor x = lg::tensor({-1.0, 3.0});
  for (const auto& g : {derivative(f, 0), derivative(lg::fuse(f), 0)}) {
    CHECK_VALUES(g(x), {-1, 81});
    CHECK_VALUES(derivative(g)(x), {1, 54});
    CHECK_VALUES(derivative(g, 2)(x), {0, 18});
    CHECK_VALUES(derivative(g, 3)(x), {0, 0});
  }
}

BOOST_AUTO_TEST_SUITE_END()
