#include "ops/table.hpp"

BOOST_FIXTURE_TEST_SUITE(ops_sum, Fixture)

BOOST_AUTO_TEST_CASE(rules) {
  check_rows({
      {"sum", OF_X(lg::sum(x[0])), 0},
      {"sum of rows", OF_X(lg::sum(x[0], 0)), 0},
      {"mean", OF_X(lg::mean(x[0])), 0},
      {"mean of columns", OF_X(lg::mean(x[0], -1, {.keepdim = true})), 0},
  });
}

BOOST_AUTO_TEST_CASE(axes_and_dtypes) {
  const Tensor x = lg::reshape(lg::arange(12, {.dtype = lg::i64}), {2, 3, 2});
  CHECK_VALUES(lg::sum(x, {0, -1}), {14, 22, 30});
  BOOST_CHECK_EQUAL(lg::sum(x, {0, 2}, {.keepdim = true}).shape(), Shape(1, 3, 1));
  BOOST_CHECK_EQUAL(lg::sum(x > 4).dtype(), lg::i64);
  CHECK_VALUES(lg::mean(x), {5.5});
  CHECK_THROWS(ShapeError, "sum: the axis must be in [-3, 2], got 3", lg::sum(x, 3));
  CHECK_THROWS(ShapeError, "mean: axes must not repeat, got [0, -3]", lg::mean(x, {0, -3}));
}

BOOST_AUTO_TEST_CASE(empty_tensors) {
  const Tensor none = lg::zeros({0, 2});
  CHECK_VALUES(lg::sum(none, 0), {0, 0});
  CHECK_VALUES(lg::mean(none), {not_a_number});
  const auto f = [&](const Tensor& b) { return lg::sum(lg::exp(none + b)); };
  CHECK_VALUES(lg::grad(f)(lg::ones(2)), {0, 0});
}

BOOST_AUTO_TEST_CASE(a_broadcast_axis_is_read_once) {
  const Tensor wide = lg::expand(lg::tensor({1.0, 2.0}), {1'000'000'000'000, 2});
  CHECK_VALUES(lg::sum(wide, 0), {1e12, 2e12});
  CHECK_VALUES(lg::sum(wide, 1)[5], {3});
}

BOOST_AUTO_TEST_CASE(long_f32_sums_keep_their_digits) {
  const Tensor x = lg::full({4'000'000, 3}, 0.1, {.dtype = lg::f32});
  CHECK_VALUES(lg::mean(x, 0), std::vector(3, 0.10000000149011612), 1e-5);
  CHECK_VALUES(lg::mean(x), {0.10000000149011612}, 1e-5);
  const auto f = [&](const Tensor& b) { return lg::sum((x + b) * x); };
  CHECK_VALUES(lg::grad(f)(lg::zeros(3, {.dtype = lg::f32})), std::vector(3, 400000.00596046448),
               1e-5);
}

BOOST_AUTO_TEST_SUITE_END()
