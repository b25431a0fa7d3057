#include "ops/table.hpp"

BOOST_FIXTURE_TEST_SUITE(distributions_normal, Fixture)

BOOST_AUTO_TEST_CASE(rules) {
  const std::vector<Range> ranges = {{}, {}, {0.5, 2}};
  check_rows({
      {"log_prob", OF_X(dist::Normal(x[1], x[2]).log_prob(x[0])), 192, ranges},
      {"masked sum", OF_X(dist::Normal(x[1][0], x[2][0][0]).mask(x[0] > 0).log_prob_sum(x[0])),
       64.1, ranges},
      {"events", OF_X(dist::Normal(x[1], x[2]).to_event(1).log_prob(x[0][0])), 129, ranges},
  });
}

BOOST_AUTO_TEST_CASE(a_masked_nan_adds_exactly_nothing) {
  const auto f = [](const Tensor& mu, const Tensor& sigma, const Tensor& y) {
    return dist::Normal(mu, sigma).mask(lg::tensor({true, false, true})).log_prob_sum(y);
  };
  const Tensor y = lg::tensor({1.5, not_a_number, -1.0});
  const auto [value, grads] = lg::value_and_grad(f)(0.5, 2.0, y);
  CHECK_VALUES(value, {-3.6304214275292361});
  CHECK_VALUES(grads[0], {-0.125});
  CHECK_VALUES(grads[1], {-0.59375});
  CHECK_VALUES(grads[2], {-0.25, 0, 0.375});
  const auto of_both = [&](const Tensor& p) { return f(p[0], p[1], y); };
  CHECK_VALUES(lg::hessian(of_both)(lg::tensor({0.5, 2.0})), {-0.5, 0.125, 0.125, -0.109375});
  CHECK_VALUES(lg::value_and_grad(f)(0.5, lg::tensor({2.0, -1.0, 2.0}), y).grads[1],
               {-0.375, 0, -0.21875});
}

BOOST_AUTO_TEST_CASE(ten_million_masked_points_keep_a_few_bytes) {
  const Tensor y =
      lg::reshape(lg::expand(lg::tensor({1.5, not_a_number, -1.0, inf}), {2'500'000, 4}), -1);
  const Tensor observed = y < 2;
  const auto f = [&](const Tensor& mu, const Tensor& sigma) {
    return dist::Normal(mu, sigma).mask(observed).log_prob_sum(y);
  };
  const std::size_t peak = peak_bytes_of([&] {
    const auto [value, pullback] = lg::vjp(f, 0.5, 2.0);
    BOOST_CHECK_LE(pullback.memory().saved_bytes, 64);
    CHECK_VALUES(value, {2.5e6 * -3.6304214275292361});
    CHECK_VALUES(pullback(1.0)[0], {2.5e6 * -0.125});
    CHECK_VALUES(pullback(1.0)[1], {2.5e6 * -0.59375});
  });
  BOOST_CHECK_LT(peak, 1'000'000);
}

BOOST_AUTO_TEST_CASE(a_mask_of_all_false_hides_any_parameter) {
  for (const int n : {3, 3000}) {
    for (const double bad : {-1.0, 0.0, 1e-320, inf, not_a_number}) {
      const auto f = [&](const Tensor& mu, const Tensor& sigma) {
        return dist::Normal(mu, sigma).mask(lg::zeros(n) > 0).log_prob_sum(lg::ones(n));
      };
      const auto [value, grads] = lg::value_and_grad(f)(0.5, bad);
      for (const Tensor& zero : {value, grads[0], grads[1]}) CHECK_VALUES(zero, {0});
    }
  }
}

BOOST_AUTO_TEST_CASE(mask_false_evaluates_and_records_nothing) {
  lg::Tape tape;
  const Tensor zero = dist::Normal(tape.watch(lg::zeros(200)), -1.0)
                          .expand({10, 200})
                          .to_event(1)
                          .mask(false)
                          .log_prob(lg::zeros({7, 1, 200}));
  CHECK_AGREES(zero, lg::zeros({7, 10}));
  BOOST_CHECK_EQUAL(zero.storage_bytes(), 8);
  BOOST_CHECK(!zero.requires_grad());
}

BOOST_AUTO_TEST_CASE(shapes_and_dtypes_follow_pyro) {
  const auto normal =
      dist::Normal(0.0, 5.0).expand({2, 3}).to_event(1).mask(lg::tensor({true, false}));
  BOOST_CHECK_EQUAL(normal.batch_shape(), Shape(2));
  BOOST_CHECK_EQUAL(normal.event_shape(), Shape(3));
  BOOST_CHECK_EQUAL(normal.sample(rng, {500}).shape(), Shape(500, 2, 3));
  CHECK_VALUES(normal.log_prob(0.0), {-3 * std::log(5 * std::sqrt(2 * M_PI)), 0});
  BOOST_CHECK_EQUAL(normal.log_prob(lg::zeros(3, {.dtype = lg::f32})).dtype(), lg::f32);
  lg::Generator single(1, {.dtype = lg::f32});
  BOOST_CHECK_EQUAL(normal.sample(single).dtype(), lg::f32);
}

BOOST_AUTO_TEST_CASE(only_rsample_is_differentiable) {
  lg::Generator copy = rng;
  const Tensor noise = lg::randn(copy, 4);
  lg::Tape tape;
  const Tensor sigma = tape.watch(lg::scalar(2.0));
  const Tensor draws = dist::Normal(1.0, sigma).rsample(rng, 4);
  BOOST_CHECK(!dist::Normal(1.0, sigma).sample(rng).requires_grad());
  CHECK_AGREES(draws, 1 + 2 * noise);
  CHECK_AGREES(tape.gradient(lg::sum(draws), {sigma})[0], lg::sum(noise));
}

BOOST_AUTO_TEST_CASE(what_is_invalid_is_named) {
  const dist::Normal standard(0.0, 1.0);
  const Tensor holed = lg::where(lg::arange(5000) == 4321, not_a_number, 0.0);
  CHECK_THROWS(DomainError, "Normal: the value must not be NaN, got nan at index [4321]",
               standard.log_prob_sum(holed));
  CHECK_THROWS(DomainError, "Normal: scale must be positive, got -1",
               dist::Normal(0.0, -1.0).log_prob(lg::zeros(5000)));
  CHECK_THROWS(DomainError, "scale must be positive, got 0 at index [1]",
               dist::Normal(0.0, lg::tensor({1.0, 0.0})).sample(rng));
  BOOST_CHECK_EQUAL(rng.calls(), 0);
  CHECK_THROWS(TypeError, "Normal: a mask must be boolean, got f64", standard.mask(holed));
  CHECK_THROWS(ShapeError, "Normal: shapes must broadcast", dist::Normal(lg::ones(2), lg::ones(3)));
  CHECK_THROWS(ShapeError, "must end in the event shape [1]",
               standard.expand(1).to_event(1).log_prob(holed));
  CHECK_THROWS(ShapeError, "to_event takes at most", standard.to_event(1));
  CHECK_THROWS(ShapeError, "expand needs a shape", standard.expand(2).expand(3));
}

BOOST_AUTO_TEST_SUITE_END()
