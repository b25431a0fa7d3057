#include "scalar/generic.hpp"

namespace {

template <class F, class... More>
Tensor on_vectors(F f, const Tensor& x, const More&... more) {
  return lg::apply_scalar<std::vector>(f, x, more...);
}

const auto filter = [](const auto& x) {
  auto y = x;
  for (std::size_t i = 1; i < y.size(); ++i) y[i] = sin(y[i - 1]) * x[i] + x[0];
  return y;
};

Tensor filtered(const Tensor& x) { return on_vectors(filter, x); }

Tensor reduced(const Generic& f, const Tensor& x) { return on_vectors(f, x); }

Tensor last_filtered(const Tensor& x) { return reduced(GENERIC(filter(x).back()), x); }

std::size_t saved_by(Tensor (*f)(const Tensor&), const Tensor& x) {
  const std::size_t before = live_bytes();
  const lg::Pullback pullback = lg::vjp(f, x).pullback;
  const lg::MemoryReport report = pullback.memory();
  BOOST_CHECK_EQUAL(report.rows.at(0).name, "apply_scalar");
  BOOST_CHECK_EQUAL(report.saved_bytes, live_bytes() - before);
  BOOST_CHECK_EQUAL(report.exclusive_bytes, report.saved_bytes);
  return report.saved_bytes;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(scalar_apply, Fixture)

BOOST_AUTO_TEST_CASE(it_is_a_rule_of_second_order) {
  LEANGRAD_CHECK_RULE(last_filtered, lg::randn(rng, {2, 3}),
                      RuleOptions{.max_saved_bytes = 48, .frees = {0}});
  LEANGRAD_CHECK_RULE(filtered, lg::randn(rng, {4}),
                      RuleOptions{.max_saved_bytes = 128, .frees = {0}});
  LEANGRAD_CHECK_RULE(filtered, lg::randn(rng, {150}),
                      RuleOptions{.max_saved_bytes = 49'152, .frees = {0}});
  LEANGRAD_CHECK_RULE(
      [](const Tensor& a, const Tensor& b) {
        return on_vectors([](auto& x, auto& y) { return x[0] * exp(x[1] * y[0]); }, a, b);
      },
      lg::randn(rng, {2}), 0.5, RuleOptions{.max_saved_bytes = 24});
}

BOOST_AUTO_TEST_CASE(scalar_and_tensor_code_mix) {
  const auto f = [](const Tensor& x) {
    return lg::square(reduced(GENERIC(x[0] * x[1]), 2 * x)) + lg::sum(x);
  };
  const Tensor x = lg::tensor({1.0, 3.0});
  CHECK_VALUES(f(x), {148});
  CHECK_VALUES(lg::grad(f)(x), {289, 97});
  CHECK_VALUES(lg::hessian(f)(x), {288, 192, 192, 32});
  CHECK_VALUES(lg::jvp(f, x, lg::tensor({1.0, -1.0})).tangent, {192});
  CHECK_VALUES(lg::jvp(lg::grad(f), x, lg::tensor({1.0, -1.0})).tangent, {96, 160});
  CHECK_VALUES(lg::grad([&](const Tensor& z) { return lg::jvp(f, z, x).tangent; })(x), {864, 288});

  const Tensor single = lg::grad(f)(x.to(lg::f32));
  BOOST_CHECK(single.dtype() == lg::f32 && last_filtered(single).dtype() == lg::f32);
  CHECK_VALUES(single, {289, 97});
}

BOOST_AUTO_TEST_CASE(few_outputs_keep_their_gradients_and_many_the_stream) {
  const Tensor x = lg::randn(rng, {10'000});
  BOOST_CHECK_EQUAL(saved_by(last_filtered, x), 80'000);
  BOOST_CHECK_EQUAL(saved_by(filtered, x), 7 * 49'152);
  BOOST_CHECK_EQUAL(peak_bytes_of([&] { last_filtered(x); }), 8);
}

BOOST_AUTO_TEST_CASE(under_grad_one_call_keeps_its_stream_for_one_sweep) {
  const auto twice = [](const Tensor& x) {
    const auto both = [](const auto& v) { return std::vector{filter(v).back(), v[0] * v[1]}; };
    return lg::apply_scalar<std::vector>(both, x);
  };
  const Tensor x = lg::randn(rng, 1000);
  std::vector<std::size_t> kept;
  const auto f = [&](const Tensor& at) {
    Tensor total = lg::scalar(0.0);
    for (int call = 0; call < 3; ++call) {
      const std::size_t before = live_bytes();
      total = total + twice(at)[0];
      kept.push_back(live_bytes() - before);
    }
    return total;
  };
  CHECK_AGREES(lg::grad(f)(x), 3 * lg::grad(last_filtered)(x));
  const std::size_t jacobian = 2 * x.logical_bytes();
  BOOST_CHECK_GT(kept[0], jacobian);
  BOOST_CHECK_EQUAL(kept[1], jacobian);
  BOOST_CHECK_EQUAL(kept[2], jacobian);
}

BOOST_AUTO_TEST_CASE(an_unused_output_contributes_zero) {
  const auto first_root = [](const Tensor& x) {
    return on_vectors(
        [](auto z) {
          for (auto& each : z) each = sqrt(each);
          return z;
        },
        x)[0];
  };
  for (const std::size_t size : {2, 20}) {
    Numbers x(size);
    x[0] = 0.25;
    Numbers expected(size);
    expected[0] = 1;
    CHECK_VALUES(lg::grad(first_root)(lg::tensor(x)), expected);
  }
}

BOOST_AUTO_TEST_CASE(an_order_that_is_not_supported_throws) {
  const Tensor x = lg::scalar(2.0);
  const auto cube = [](const Tensor& z) { return reduced(GENERIC(pow(x[0], 3)), z); };
  CHECK_THROWS(TapeError, "but not a third", lg::grad(lg::grad(lg::grad(cube)))(x));

  const auto only_real = [](const Tensor& z) {
    return on_vectors([](const std::vector<Real>& y) { return y[0] * y[0]; }, z);
  };
  CHECK_VALUES(lg::grad(only_real)(x), {4});
  CHECK_THROWS(TapeError, "takes only Real", lg::hessian(only_real)(x));
}

BOOST_AUTO_TEST_CASE(hidden_inputs_throw) {
  double scale = 1;
  const auto changing = [&](const Tensor& z) {
    return on_vectors([&](const auto& y) { return ++scale * y[0] * y[0]; }, z);
  };
  CHECK_THROWS(TapeError, "has changed", lg::hessian(changing)(2.0));

  const auto reads = [](const Tensor& z) {
    return on_vectors([&](const std::vector<Real>& y) { return y[0] * z.item(); }, z);
  };
  CHECK_THROWS(TapeError, "item", lg::grad(reads)(2.0));
  CHECK_THROWS(TypeError, "apply_scalar", filtered(Tensor()));
}

BOOST_AUTO_TEST_CASE(a_changed_reference_throws_at_any_scale) {
  // At 0 the values and the slopes agree, and only the curvature tells the labels apart.
  for (const auto& [at, scale] :
       {std::pair(1.0, 1.0), {1e-4, 1}, {1, 1e-200}, {1e100, 1}, {0, 1}}) {
    double label = 0;
    const auto f = [&, scale = scale](const Tensor& z, double second) {
      const auto term = [&](const auto& a) {
        return std::array{a[0] * 0 + 1e9, label * a[0] * a[0]};
      };
      label = scale;
      const Tensor first = on_vectors(term, z)[1];
      label = second * scale;
      return first + on_vectors(term, z)[1];
    };
    const Tensor x = lg::scalar(at);
    CHECK_VALUES(lg::hessian(f)(x, 1.0), {4 * scale});
    CHECK_VALUES(lg::grad(f)(x, -1.0), {0});
    CHECK_THROWS(TapeError, "has changed", lg::hessian(f)(x, -1.0));
    CHECK_THROWS(TapeError, "has changed", lg::hvp(f, x, lg::scalar(1.0), 1 + 1e-9));
  }
}

BOOST_AUTO_TEST_CASE(an_unused_second_derivative_need_not_exist) {
  const auto f = [](const Tensor& z) {
    const auto square = [](const Tensor& y) {
      return on_vectors([](const std::vector<Real>& a) { return a[0] * a[0]; }, y);
    };
    return z * lg::detach(lg::grad(square)(z));
  };
  CHECK_VALUES(lg::grad(f)(3.0), {6});
}

BOOST_AUTO_TEST_SUITE_END()
