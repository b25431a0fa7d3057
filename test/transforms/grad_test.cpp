#include "support.hpp"

namespace {

Tensor inner(const Tensor& a, const Tensor& b) { return lg::sum(a * b); }

}  // namespace

BOOST_FIXTURE_TEST_SUITE(transforms_grad, Fixture)

BOOST_AUTO_TEST_CASE(each_argument_has_its_own_gradient) {
  const Tensor v = lg::tensor({1.0, 2.0, 3.0});
  CHECK_VALUES(lg::grad(inner)(v, v), {1, 2, 3});
  const auto [value, grads] = lg::value_and_grad(inner)(v, 2 * v);
  CHECK_VALUES(value, {28});
  CHECK_VALUES(grads[0], {2, 4, 6});
  CHECK_VALUES(grads[1], {1, 2, 3});

  const Tensors second = lg::value_and_grad(inner, {.argnums = {1}})(v, v).grads;
  BOOST_CHECK(!second[0].defined());
  CHECK_VALUES(second[1], {1, 2, 3});
  BOOST_CHECK(!lg::value_and_grad(inner)(v, v > 1).grads[1].defined());
}

BOOST_AUTO_TEST_CASE(other_arguments_pass_through) {
  const auto noisy = [](const Tensor& x, lg::Generator& generator, double scale) {
    return lg::sum(scale * x * (lg::rand(generator, 2) < 2));
  };
  CHECK_VALUES(lg::grad(noisy)(lg::ones(2), rng, 3.0), {3, 3});
  BOOST_CHECK_EQUAL(rng.calls(), 1);
  CHECK_VALUES(lg::value_and_grad(inner)(lg::ones(2), 3.0).grads[1], {2});
}

BOOST_AUTO_TEST_CASE(functions_may_be_generic_mutable_or_return_tuples) {
  CHECK_VALUES(lg::value_and_grad([](auto x) { return x * x; })(3.0).grads[0], {6});
  const auto counting = lg::grad([calls = 0](const Tensor& x) mutable { return ++calls * x; });
  CHECK_VALUES(counting(1.0), {1});
  CHECK_VALUES(counting(1.0), {2});
  const auto pair = lg::vjp([](const Tensor& x) { return std::pair(x * x, x); }, 3.0);
  CHECK_VALUES(pair.pullback({pair.value.first, pair.value.second})[0], {57});
}

BOOST_AUTO_TEST_CASE(a_vector_counts_as_its_elements) {
  const auto f = [](const Tensors& x, const Tensor& c) { return inner(x[0], x[1]) * c; };
  const Tensors x = {lg::scalar(2.0), lg::scalar(3.0)};
  const Tensors grads = lg::grad(f)(x, lg::scalar(10.0));
  BOOST_REQUIRE_EQUAL(grads.size(), 2);
  CHECK_VALUES(grads[1], {20});
  CHECK_VALUES(lg::value_and_grad(f)(x, lg::scalar(10.0)).grads.at(2), {6});
}

BOOST_AUTO_TEST_CASE(derivatives_nest_to_any_order) {
  const auto f = [](const Tensor& x) { return x * lg::exp(2 * x); };
  CHECK_VALUES(lg::grad(lg::grad(lg::grad(lg::grad(f))))(0.5), {40 * std::exp(1.0)});
}

BOOST_AUTO_TEST_CASE(an_inner_derivative_never_sees_an_outer_perturbation) {
  const auto f = [](const Tensor& x) {
    return x * lg::grad([&](const Tensor& y) { return x + y; })(x);
  };
  CHECK_VALUES(lg::grad(f)(1.0), {1});
}

BOOST_AUTO_TEST_CASE(a_pullback_runs_many_times) {
  const auto [y, pullback] = lg::vjp([](const Tensor& a) { return lg::exp(a) * 2; }, lg::zeros(2));
  const Tensor dy = lg::tensor({1.0, 5.0});
  CHECK_VALUES(pullback(dy)[0], {2, 10});
  const lg::Pullback again = pullback;
  CHECK_THROWS(ShapeError, "the cotangent must have the output's shape [2], got [3]",
               again(lg::ones(3)));
  CHECK_THROWS(TypeError, "the cotangent must be f64", again(dy.to(lg::f32)));
  CHECK_VALUES(again(1.0)[0], {2, 2});
  CHECK_VALUES(dy, {1, 5});
  BOOST_CHECK_EQUAL(pullback.memory().saved_bytes, 16);
}

BOOST_AUTO_TEST_CASE(jacobian_and_hessian) {
  const Tensor x = lg::tensor({2.0, 3.0});
  const Tensor jacobian = lg::jacobian([](const Tensor& a) {
    return lg::cat({a * a[0], lg::ones(1)});
  })(x);
  CHECK_AGREES(jacobian, lg::tensor({4.0, 0.0, 3.0, 2.0, 0.0, 0.0}, {3, 2}));
  CHECK_VALUES(
      lg::hessian([](const Tensor& a, double c) { return c * a[0] * a[0] * a[1]; })(x, 0.5),
      {3, 2, 2, 0});
  CHECK_AGREES(lg::hessian([](const Tensor& a) { return lg::sum(a); })(lg::ones({2, 1})),
               lg::zeros({2, 1, 2, 1}));
}

BOOST_AUTO_TEST_CASE(the_hessian_of_a_vector_comes_in_blocks) {
  const auto f = [](const Tensors& x) { return x[0] * x[0] * lg::sum(x[1]); };
  const std::vector<Tensors> blocks = lg::hessian(f)(Tensors{lg::scalar(3.0), lg::ones(2)});
  CHECK_VALUES(blocks.at(0).at(0), {4});
  CHECK_VALUES(blocks.at(0).at(1), {6, 6});
  CHECK_AGREES(blocks.at(1).at(1), lg::zeros({2, 2}));
}

BOOST_AUTO_TEST_CASE(misuse_is_named) {
  const Tensor v = lg::ones(2);
  CHECK_THROWS(ShapeError, "grad: the loss must have one element",
               lg::grad([](const Tensor& a) { return a; })(v));
  CHECK_THROWS(TypeError, "grad: only f32 and f64 tensors have gradients",
               lg::grad(inner)(v > 0, v));
  CHECK_THROWS(ShapeError, "argnums must be below the 2 arguments, got 2",
               lg::value_and_grad(inner, {.argnums = {2}})(v, v));
}

BOOST_AUTO_TEST_SUITE_END()
