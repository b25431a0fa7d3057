#include "support.hpp"

namespace {

using Smooth = std::function<Tensor(const Tensor&)>;

// The Hessian times `v`, by each order of forward and reverse mode.
void check_every_mode(const Smooth& f, const Tensor& x, const Tensor& v, const Tensor& expected) {
  const double tolerance = x.dtype() == lg::f32 ? 1e-5 : 1e-12;
  const auto along_v = [&](const Tensor& at) { return lg::jvp(f, at, v).tangent; };
  const Tensor hessian = lg::reshape(lg::hessian(f)(x), {x.numel(), x.numel()});
  CHECK_AGREES(lg::reshape(lg::matmul(hessian, lg::reshape(v, -1)), x.shape()), expected,
               tolerance);
  CHECK_AGREES(lg::hvp(f, x, v), expected, tolerance);
  CHECK_AGREES(lg::jvp(lg::grad(f), x, v).tangent, expected, tolerance);
  CHECK_AGREES(lg::grad(along_v)(x), expected, tolerance);
  CHECK_AGREES(lg::jvp(along_v, x, v).tangent, lg::sum(expected * v), tolerance);
  CHECK_AGREES(lg::compile([&](const Tensor& at) { return lg::hvp(f, at, v); })(x), expected,
               tolerance);
  CHECK_AGREES(lg::hvp(lg::checkpoint(f), x, v), expected, tolerance);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ops_zero_distance, Fixture)

BOOST_AUTO_TEST_CASE(a_smooth_function_of_a_norm_has_its_curvature) {
  // Each is 1 - r^2 + o(r^2), or differs from that by a constant.
  const std::vector<Smooth> spellings = {
      [](const Tensor& r) { return lg::exp(-lg::square(r)); },
      [](const Tensor& r) { return lg::exp(-r * r); },
      [](const Tensor& r) { return lg::exp(-4 * lg::pow(r / 2, 2)); },
      [](const Tensor& r) { return lg::fuse([](auto a) { return 1 / (1 + a * a); })(r); },
      [](const Tensor& r) { return 2 * lg::cos(r); },
      [](const Tensor& r) {
        return 2.0 / 3 * (1 + std::sqrt(3.0) * r) * lg::exp(-3 * r / std::sqrt(3.0));
      },
  };
  for (const lg::DType dtype : {lg::f64, lg::f32}) {
    const Tensor c = lg::tensor({1.0, -2.0, 0.5}).to(dtype);
    const Tensor v = lg::tensor({0.3, -1.0, 2.0}).to(dtype);
    for (const Smooth& of : spellings) {
      check_every_mode([&](const Tensor& x) { return of(lg::norm(x - c)); }, c, v, -2 * v);
    }
    check_every_mode([&](const Tensor& x) { return lg::norm(x - c) * lg::norm(c - x); }, c, v,
                     2 * v);
  }
}

BOOST_AUTO_TEST_CASE(distances_agree_with_sums_of_squares) {
  const Tensor points = lg::randn(rng, {5, 2});
  const Tensor centres = lg::slice(points, 0, 1, 4) + 0;
  const auto squares = [](const Tensor& a, const Tensor& b) {
    return lg::sum(lg::square(lg::unsqueeze(a, 1) - b), -1);
  };
  const auto check = [&](const Smooth& f, const Smooth& same, const Tensor& x) {
    const Tensor v = lg::randn(rng, x.shape());
    check_every_mode(f, x, v, lg::hvp(same, x, v));
  };
  check([&](const Tensor& c) { return lg::sum(lg::square(lg::amin(lg::cdist(points, c), 1))); },
        [&](const Tensor& c) { return lg::sum(lg::amin(squares(points, c), 1)); }, centres);
  const Tensor twins = lg::cat({centres, centres});
  check([](const Tensor& x) { return lg::logsumexp(-lg::square(lg::cdist(x, x))); },
        [&](const Tensor& x) { return lg::logsumexp(-squares(x, x)); }, twins);
  const Tensor rows = lg::tensor({{2.0, 2.0, 2.0}, {1.0, 0.0, 3.0}});
  check([](const Tensor& x) { return lg::sum(lg::exp(lg::square(lg::std(x, 1)))); },
        [](const Tensor& x) { return lg::sum(lg::exp(lg::var(x, 1))); }, rows);
  const Tensor line = lg::tensor({0.0, 1.0}, {2, 1});
  check([&](const Tensor& x) { return lg::sum(lg::square(lg::cdist(x, line, {.p = 1}))); },
        [&](const Tensor& x) { return lg::sum(squares(x, line)); }, line);
}

BOOST_AUTO_TEST_CASE(abs_and_hypot_are_lengths_too) {
  const Tensor x = lg::tensor({{0.0, 0.0, -1.5}, {0.0, 2.0, 0.0}});
  const Tensor v = lg::randn(rng, x.shape());
  for (const Smooth& length :
       std::vector<Smooth>{[](const Tensor& a) { return lg::abs(a + 0); },
                           [](const Tensor& a) { return lg::hypot(0, a); },
                           [](const Tensor& a) { return lg::hypot(a[0], a[1]); },
                           [](const Tensor& a) {
                             return lg::hypot(lg::unsqueeze(a[0], 1), a[1]) / std::sqrt(3.0);
                           }}) {
    check_every_mode([&](const Tensor& a) { return lg::sum(lg::square(length(a))); }, x, v, 2 * v);
  }
}

BOOST_AUTO_TEST_CASE(higher_derivatives_are_right_or_nan) {
  const auto length = [](const Tensor& p) { return lg::norm(lg::slice(p, 0, 0, 2)); };
  const Smooth f = [&](const Tensor& p) { return lg::exp(-p[2] * lg::square(length(p))); };
  const Smooth same = [](const Tensor& p) { return lg::exp(-p[2] * (p[0] * p[0] + p[1] * p[1])); };
  const Tensor p = lg::tensor({0.0, 0.0, 1.5});
  const Tensor directions =
      lg::tensor({{0.3, -1.0, 2.0}, {1.0, 0.5, 0.0}, {0.0, 0.0, -1.0}, {0.5, 2.0, -0.7}});
  for (const Tensor& v : lg::unbind(directions, 0)) {
    for (const Tensor& w : lg::unbind(directions, 0)) {
      const auto twice = [&](const Smooth& g) {
        return [&](const Tensor& x) { return lg::dot(lg::hvp(g, x, v), w); };
      };
      const auto check = [](const Tensor& got, const Tensor& right) {
        CHECK_AGREES(lg::where(lg::isnan(got), right, got), right);
      };
      const Tensor third = lg::grad(twice(f))(p);
      check(third, lg::grad(twice(same))(p));
      // The parameter, which does not pass through the distance, always has its slope.
      CHECK_VALUES(third[2], {-2 * (v[0] * w[0] + v[1] * w[1]).item()});
      check(lg::hvp(twice(f), p, v), lg::hvp(twice(same), p, v));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_point_s_distance_from_itself_spoils_no_order) {
  const Tensor points = lg::randn(rng, {4, 2});
  const auto third = [&](const Smooth& squares) {
    const auto f = [&](const Tensor& scales) {
      return lg::sum(lg::exp(-squares(points * scales)));
    };
    return lg::grad([&](const Tensor& s) { return lg::sum(lg::hessian(f)(s)); })(
        lg::tensor({0.7, 1.2}));
  };
  CHECK_AGREES(
      third([](const Tensor& x) { return lg::square(lg::cdist(x, x)); }),
      third([](const Tensor& x) { return lg::sum(lg::square(lg::unsqueeze(x, 1) - x), -1); }),
      1e-10);
}

BOOST_AUTO_TEST_CASE(a_kink_keeps_its_convention) {
  const auto f = [](const Tensor& p) { return p[2] * lg::exp(-lg::norm(lg::slice(p, 0, 0, 2))); };
  CHECK_VALUES(lg::hessian(f)(lg::tensor({0.0, 0.0, 1.5})), std::vector(9, 0.0));
  CHECK_VALUES(lg::jvp(f, lg::tensor({0.0, 0.0, 1.5}), lg::tensor({1.0, 1.0, 0.0})).tangent, {0});
}

BOOST_AUTO_TEST_CASE(the_rule_holds_at_zero) {
  const auto f = [](const Tensor& x) { return lg::exp(-lg::square(lg::norm(x, 1))); };
  LEANGRAD_CHECK_RULE(f, lg::tensor({{0.0, 0.0}, {0.3, -0.4}}),
                      RuleOptions{.max_saved_bytes = 128});
}

BOOST_AUTO_TEST_CASE(second_derivatives_store_no_differences, LARGE) {
  const Tensor x = lg::randn(rng, {100, 400});
  const auto f = [](const Tensor& a) { return lg::sum(lg::square(lg::cdist(a, a))); };
  BOOST_CHECK_LT(peak_bytes_of([&] { lg::hvp(f, x, x); }), 100 * x.storage_bytes() / 4);
}

BOOST_AUTO_TEST_SUITE_END()
