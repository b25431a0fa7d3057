#include "support.hpp"

namespace {

Tensor sum_of_normals(const Tensor& loc, const Tensor& factor, const Tensor& x) {
  return dist::MultivariateNormal::from_scale_tril(loc, factor).log_prob_sum(x);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(distributions_multivariate, Fixture)

BOOST_AUTO_TEST_CASE(a_shared_factor_is_never_expanded) {
  const Tensor points = lg::ones({100, 1, 100});
  const Tensor means = lg::zeros({40, 100});
  const Tensor factor = 2 * lg::eye(100);
  const std::size_t peak = peak_bytes_of([&] {
    const auto [value, grads] =
        lg::value_and_grad(sum_of_normals, {.argnums = {0, 1}})(means, factor, points);
    CHECK_VALUES(value, {-694834.28550584722}, 1e-10);
    CHECK_AGREES(grads[0], means + 25, 1e-10);
    CHECK_AGREES(grads[1], lg::tril(500 - 1000 * factor), 1e-10);
  });
  BOOST_CHECK_LT(peak, 1'000'000);  // The differences alone would take 3.2 MB.
}

BOOST_AUTO_TEST_CASE(many_points_take_little_more_than_themselves) {
  const Tensor points = lg::randn(rng, {1000, 500});
  const Tensor loc = lg::zeros(500);
  const Tensor factor = lg::tril(lg::randn(rng, {500, 500}), -1) / 500 + lg::eye(500);
  BOOST_CHECK_LE(peak_bytes_of([&] {
                   lg::value_and_grad(sum_of_normals, {.argnums = {0, 1}})(loc, factor, points);
                 }),
                 10'000'000);
}

BOOST_AUTO_TEST_CASE(every_broadcast_agrees_with_a_loop) {
  const std::vector<Shape> batches = {{}, {12, 1}, {1, 10}, {12, 10}};
  const auto any_of = [&](const Shape& inner) {
    Shape shape = batches[static_cast<std::size_t>(4 * lg::rand(rng, {}).item())];
    for (const std::int64_t size : inner) shape.push_back(size);
    return lg::randn(rng, shape);
  };
  for (int trial = 0; trial < 24; ++trial) {
    const Tensor observed = any_of({}) > -1;
    const auto fused = [&](const Tensor& loc, const Tensor& raw, const Tensor& x) {
      return dist::MultivariateNormal::from_scale_tril(loc, lg::tril(raw) + 6 * lg::eye(2))
          .expand({12, 10})
          .mask(observed)
          .log_prob_sum(x);
    };
    // The second coordinate, given the first.
    const auto by_hand = [&](const Tensor& loc, const Tensor& raw, const Tensor& x) {
      const auto at = [](const Tensor& t, int i) { return lg::select(t, -1, i); };
      const Tensor first = (at(x, 0) - at(loc, 0)) / (at(at(raw, 0), 0) + 6);
      const Tensor terms =
          dist::Normal(at(loc, 0), at(at(raw, 0), 0) + 6).log_prob(at(x, 0)) +
          dist::Normal(at(loc, 1) + at(at(raw, 0), 1) * first, at(at(raw, 1), 1) + 6)
              .log_prob(at(x, 1));
      return lg::sum(lg::expand(terms, {12, 10}) * observed);
    };
    const Tensors in = {any_of(2), any_of({2, 2}), any_of(2)};
    const auto actual = lg::value_and_grad(fused)(in[0], in[1], in[2]);
    const auto expected = lg::value_and_grad(by_hand)(in[0], in[1], in[2]);
    CHECK_AGREES(actual.value, expected.value);
    for (std::size_t i = 0; i < 3; ++i) CHECK_AGREES(actual.grads[i], expected.grads[i]);
    const auto curvature = [&](const auto& f) {
      return lg::hvp([&](const Tensor& raw) { return f(in[0], raw, in[2]); }, in[1], in[1]);
    };
    CHECK_AGREES(curvature(fused), curvature(by_hand));
  }
}

BOOST_AUTO_TEST_CASE(a_masked_matrix_need_not_be_positive_definite) {
  const auto f = [](const Tensor& covariance) {
    return dist::MultivariateNormal(0.0, covariance)
        .mask(lg::tensor({true, false}))
        .log_prob_sum(lg::zeros(2));
  };
  const auto [value, grads] = lg::value_and_grad(f)(lg::stack({lg::eye(2), -lg::ones({2, 2})}));
  CHECK_VALUES(value, {-std::log(2 * M_PI)});
  CHECK_VALUES(grads[0], {-0.5, 0, 0, -0.5, 0, 0, 0, 0});
}

BOOST_AUTO_TEST_CASE(a_mask_gives_nan_only_for_what_is_invalid) {
  const Tensor covariances = lg::stack({4 * lg::eye(2), 2 - lg::eye(2)});
  const auto d = dist::MultivariateNormal(lg::tensor({500.0, 600.0}), covariances).mask(false);
  CHECK_VALUES(d.variance(), {4, 4, not_a_number, not_a_number});
  CHECK_VALUES(d.sample(rng), {500, 600, not_a_number, not_a_number}, 0.02);
  CHECK_THROWS(DomainError, "a diagonal entry is too small for its row, got 1 at index [1, 1]",
               dist::MultivariateNormal(0.0, covariances).entropy());
}

BOOST_AUTO_TEST_CASE(a_masked_distance_may_overflow) {
  const auto f = [](const Tensor& factor) {
    const Tensor loc = lg::full(2, 1e300);
    const auto d = dist::MultivariateNormal::from_scale_tril(loc, factor);
    return lg::sum(
        d.mask(lg::tensor({true, false})).log_prob(lg::stack({loc, loc * not_a_number})));
  };
  CHECK_VALUES(lg::grad(f)(1e-20 * lg::eye(2)), {-1e20, 0, 0, -1e20});
}

BOOST_AUTO_TEST_CASE(a_low_rank_normal_stores_no_differences) {
  const auto f = [](const Tensor& loc) {
    return dist::LowRankMultivariateNormal(loc, lg::ones({100, 1}), 1.0)
        .log_prob_sum(lg::ones({100, 1, 100}));
  };
  // The value lies along the factor, whose eigenvalue is 101.
  const double each = -0.5 * (100.0 / 101 + std::log(101.0) + 100 * std::log(2 * M_PI));
  const std::size_t peak = peak_bytes_of([&] {
    const auto [value, grads] = lg::value_and_grad(f)(lg::zeros({100, 100}));
    CHECK_VALUES(value, {1e4 * each});
    CHECK_AGREES(grads[0], lg::full({100, 100}, 100.0 / 101), 1e-10);
  });
  BOOST_CHECK_LT(peak, 2'000'000);  // The differences alone would take 8 MB.
}

BOOST_AUTO_TEST_CASE(a_sharp_dirichlet_needs_a_closer_sum) {
  const Tensor x = lg::tensor({0.5, 0.50009});
  CHECK_THROWS(DomainError, "must sum to 1 within", dist::Dirichlet(lg::full(2, 1e6)).log_prob(x));
  CHECK_VALUES(dist::Dirichlet(lg::full(2, 2.0)).log_prob(x), {std::log(6 * 0.5 * 0.50009)});
}

BOOST_AUTO_TEST_SUITE_END()
