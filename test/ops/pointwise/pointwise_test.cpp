#include "ops/table.hpp"

BOOST_FIXTURE_TEST_SUITE(ops_pointwise, Fixture)

constexpr Range any;
constexpr Range positive{0.2, 3};

BOOST_AUTO_TEST_CASE(rules) {
  check_rows({
      {"neg", OF_X(-x[0]), 0},
      {"add", OF_X(x[0] + x[1]), 0, {any, any}},
      {"sub", OF_X(x[0] - x[1]), 0, {any, any}},
      {"mul", OF_X(x[0] * x[1]), 128, {any, any}},
      {"mul by a number", OF_X(3.0 * x[0]), 0},
      {"mul by itself", OF_X(x[0] * x[0]), 64},
      {"mul0", OF_X(lg::mul0(x[0], x[1])), 128, {any, any}},
      {"div", OF_X(x[0] / x[1]), 128, {any, positive}},
      {"div of a number", OF_X(2.0 / x[0]), 64, {positive}},
      {"sqrt", OF_X(lg::sqrt(x[0])), 64, {positive}},
      {"exp", OF_X(lg::exp(x[0])), 64},
      {"log", OF_X(lg::log(x[0])), 64, {positive}},
      {"log1p", OF_X(lg::log1p(x[0])), 64, {{-0.8, 2}}},
      {"softplus", OF_X(lg::softplus(x[0])), 64},
      {"sigmoid", OF_X(lg::sigmoid(x[0])), 64},
      {"where", OF_X(lg::where(x[0] > 0, x[0], x[1])), 1, {any, any}},
      {"broadcast row", OF_X(x[0][0] * x[1]), 64.1, {any, any}},
  });
}

BOOST_AUTO_TEST_CASE(operands_broadcast_and_promote) {
  const Tensor column = lg::tensor({1.0, 2.0}, {2, 1}, {.dtype = lg::f32});
  const Tensor row = lg::arange(3, {.dtype = lg::i64});
  CHECK_VALUES(column + row, {1, 2, 3, 2, 3, 4});
  BOOST_CHECK_EQUAL((column + row).dtype(), lg::f32);
  BOOST_CHECK_EQUAL((column * 0.1).dtype(), lg::f32);
  BOOST_CHECK_EQUAL((column * lg::scalar(0.1)).dtype(), lg::f64);
  BOOST_CHECK_EQUAL((row * 2).dtype(), lg::i64);
  CHECK_VALUES(row * 0.5, {0, 0.5, 1});
  CHECK_VALUES(row / 2, {0, 0.5, 1});
  CHECK_VALUES((row > 0) + (row > 1), {0, 1, 2});
  BOOST_CHECK_EQUAL(
      (lg::tensor(std::vector<std::int64_t>{(1LL << 60) + 1}) * 3).item<std::int64_t>(),
      (3LL << 60) + 3);
}

BOOST_AUTO_TEST_CASE(a_gradient_has_the_dtype_of_its_input) {
  const Tensor single = lg::tensor({1.0, 2.0}, {.dtype = lg::f32});
  const auto f = [](const Tensor& a, const Tensor& b) { return lg::sum(a * b + a); };
  const auto [value, grads] = lg::value_and_grad(f)(single, lg::scalar(3.0));
  BOOST_CHECK_EQUAL(grads[0].dtype(), lg::f32);
  BOOST_CHECK_EQUAL(grads[1].dtype(), lg::f64);
  CHECK_VALUES(grads[0], {4, 4});
  CHECK_VALUES(grads[1], {3});
}

BOOST_AUTO_TEST_CASE(numbers_alone_give_a_number) {
  static_assert(std::same_as<decltype(lg::log(2.0)), double>);
  BOOST_CHECK_CLOSE_FRACTION(lg::log(2.0), std::log(2.0), 1e-15);
  BOOST_CHECK(lg::lt(1, 2.5));
}

BOOST_AUTO_TEST_CASE(comparisons_are_false_for_nan) {
  const Tensor x = lg::tensor({1.0, 2.0, 3.0, not_a_number});
  CHECK_VALUES(x < 2, {1, 0, 0, 0});
  CHECK_VALUES(x <= 2, {1, 1, 0, 0});
  CHECK_VALUES(x > 2, {0, 0, 1, 0});
  CHECK_VALUES(x >= 2, {0, 1, 1, 0});
  CHECK_VALUES(x == 2, {0, 1, 0, 0});
  CHECK_VALUES(x != 2, {1, 0, 1, 1});
  CHECK_VALUES((x > 1 && x < 3) || !(x == x), {0, 1, 0, 1});
}

BOOST_AUTO_TEST_CASE(the_branch_not_taken_adds_nothing) {
  const auto f = [](const Tensor& x) { return lg::sum(lg::where(x > 0, lg::sqrt(x), 3 * x)); };
  const auto fused = [](const Tensor& x) {
    return lg::fuse([](auto a) { return lg::where(a > 0, lg::sqrt(a), 3 * a); }).sum(x);
  };
  const Tensor x = lg::tensor({-2.0, 0.0, 9.0});
  for (const auto& g :
       {std::function<Tensor(const Tensor&)>(f), std::function<Tensor(const Tensor&)>(fused)}) {
    CHECK_VALUES(g(x), {-3});
    CHECK_VALUES(lg::grad(g)(x), {3, 3, 1.0 / 6});
    CHECK_VALUES(lg::hessian(g)(x), {0, 0, 0, 0, 0, 0, 0, 0, -1.0 / 108});
  }
}

BOOST_AUTO_TEST_CASE(a_zero_residual_keeps_its_curvature) {
  const auto f = [](const Tensor& x) { return (lg::exp(x) - 1) * (lg::exp(x) - 1); };
  CHECK_VALUES(lg::hessian(f)(0.0), {2});
}

BOOST_AUTO_TEST_CASE(the_logistic_family_keeps_its_tails) {
  const Tensor x = lg::tensor({-inf, -800.0, -40.0, 0.0, 40.0, 800.0, inf, not_a_number});
  const double tail = std::exp(-40.0);
  CHECK_VALUES(lg::softplus(x), {0, 0, tail, std::log(2.0), 40, 800, inf, not_a_number});
  CHECK_VALUES(lg::sigmoid(x), {0, 0, tail, 0.5, 1, 1, 1, not_a_number});
  const auto slopes = lg::grad([](const Tensor& a) { return lg::sum(lg::sigmoid(a)); });
  CHECK_VALUES(slopes(x), {0, 0, tail, 0.25, tail, 0, 0, not_a_number});
}

BOOST_AUTO_TEST_CASE(a_temporary_gives_up_its_buffer_and_a_copy_never_changes, CPU_ONLY) {
  const Tensor x = lg::ones(10'000);
  BOOST_CHECK_EQUAL(
      peak_bytes_of([&] { CHECK_VALUES(lg::sum(lg::sqrt((x + 1) * 2) - x), {10'000}); }), 80'008);

  Tensor y = x * 2;
  const Tensor copy = y;
  y += 1;
  y *= y;
  CHECK_VALUES(lg::mean(copy), {2});
  CHECK_VALUES(lg::mean(y), {9});
}

BOOST_AUTO_TEST_CASE(broadcast_operands_give_a_broadcast_result) {
  const Tensor wide = lg::exp(lg::expand(lg::tensor({0.0, 1.0}), {1'000'000'000, 2}));
  BOOST_CHECK_EQUAL(wide.storage_bytes(), 16);
  CHECK_VALUES(wide[-1], {1, std::exp(1.0)});
}

BOOST_AUTO_TEST_CASE(an_operand_is_read_after_the_other_has_run) {
  Tensor h = lg::tensor({1.0, 2.0});
  const auto step = [&] { return lg::sum(h = h * 2.0); };
  CHECK_VALUES(step() * h, {12, 24});
}

BOOST_AUTO_TEST_CASE(bad_operands_are_named) {
  const Tensor x = lg::zeros({2, 3});
  CHECK_THROWS(ShapeError, "add: shapes must broadcast together, got [2, 3] and [4]",
               x + lg::zeros(4));
  CHECK_THROWS(TypeError, "where: a condition must be boolean, but argument 0 is f64",
               lg::where(x, x, x));
  CHECK_THROWS(TypeError, "logical_and: a condition must be boolean", x && (x > 0));
  CHECK_THROWS(TypeError, "exp: a tensor must be defined", lg::exp(Tensor()));
  CHECK_THROWS(ShapeError, "mul: the element count must be below 2^60",
               lg::expand(1.0, {1LL << 40, 1}) * lg::expand(1.0, {1LL << 40}));
}

BOOST_AUTO_TEST_SUITE_END()
