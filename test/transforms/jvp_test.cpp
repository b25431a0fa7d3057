#include "support.hpp"

BOOST_FIXTURE_TEST_SUITE(transforms_jvp, Fixture)

BOOST_AUTO_TEST_CASE(products_match_closed_forms) {
  const auto h = [](const Tensor& a) { return lg::sum(lg::exp(a)); };
  const Tensor x = lg::log(lg::tensor({1.0, 2.0, 3.0}));
  const Tensor v = lg::tensor({1.0, 0.0, -2.0});
  const auto [value, tangent] = lg::jvp(h, x, v);
  CHECK_VALUES(value, {6});
  CHECK_VALUES(tangent, {-5});
  CHECK_VALUES(lg::hvp(h, x, v), {1, 0, -6});
  CHECK_VALUES(lg::jvp([](const Tensor& a, double c) { return c * a * a; }, 3.0, 1.0, 2.0).tangent,
               {12});
}

BOOST_AUTO_TEST_CASE(vectors_of_tensors) {
  const Tensors x = {lg::scalar(2.0), lg::tensor({3.0, 4.0})};
  const Tensors v = {lg::scalar(1.0), lg::tensor({0.0, 10.0})};
  const Tensors tangents = lg::jvp(
                               [](const Tensors& a) {
                                 return Tensors{a[0] * a[1], a[0] > 0, lg::ones(1)};
                               },
                               x, v)
                               .tangent;
  CHECK_VALUES(tangents.at(0), {3, 24});
  CHECK_VALUES(tangents.at(1), {0});
  CHECK_VALUES(tangents.at(2), {0});
  const Tensors curvature =
      lg::hvp([](const Tensors& a) { return a[0] * a[0] * lg::sum(a[1]); }, x, v);
  CHECK_VALUES(curvature.at(0), {54});
  CHECK_VALUES(curvature.at(1), {4, 4});
}

BOOST_AUTO_TEST_CASE(they_are_differentiable) {
  const auto f = [](const Tensor& x) { return lg::log_softmax(x * x[0], 0); };
  const auto g = [&](const Tensor& x) { return f(x)[1]; };
  LEANGRAD_CHECK_RULE([&](const Tensor& x, const Tensor& v) { return lg::jvp(f, x, v).tangent; },
                      lg::randn(rng, 3), lg::randn(rng, 3));
  LEANGRAD_CHECK_RULE([&](const Tensor& x, const Tensor& v) { return lg::hvp(g, x, v); },
                      lg::randn(rng, 3), lg::randn(rng, 3));
}

BOOST_AUTO_TEST_CASE(the_branch_not_taken_has_no_tangent) {
  const auto f = [](const Tensor& x) { return lg::where(x > 0, lg::sqrt(x), 3 * x); };
  CHECK_VALUES(lg::jvp(f, lg::tensor({-2.0, 0.0, 9.0}), lg::ones(3)).tangent, {3, 3, 1.0 / 6});
}

BOOST_AUTO_TEST_CASE(a_direction_must_match_its_point) {
  const auto f = [](const Tensor& x) { return lg::sum(x); };
  CHECK_THROWS(ShapeError, "jvp: the direction must have the point's shape [2], got [3]",
               lg::jvp(f, lg::ones(2), lg::ones(3)));
  CHECK_THROWS(TypeError, "hvp: the point must be f32 or f64",
               lg::hvp(f, lg::ones(2) > 0, lg::ones(2)));
}

BOOST_AUTO_TEST_SUITE_END()
