#include "support.hpp"

namespace {

void check_share(const Tensor& happened, double probability, double tolerance) {
  BOOST_CHECK_SMALL(lg::mean(happened.to(lg::f64)).item() - probability, tolerance);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(distributions_sampling, Fixture)

BOOST_AUTO_TEST_CASE(many_draws_from_many_categories_stay_small) {
  constexpr std::int64_t n = 65'536;
  const Tensor probs = lg::stack({lg::ones(n), lg::where(lg::arange(n) < 100, 1.0, 0.0)});
  for (const auto& d : {dist::Categorical(probs), dist::Categorical::from_logits(lg::log(probs))}) {
    Tensor draws;
    BOOST_CHECK_LE(peak_bytes_of([&] { draws = d.sample(rng, n); }), 2'500'000);
    BOOST_CHECK_EQUAL(draws.shape(), Shape(n, 2));
    CHECK_VALUES(lg::mean(draws.to(lg::f64), 0), {(n - 1) / 2.0, 49.5}, 5 / std::sqrt(3.0 * n));
    BOOST_CHECK_LE(
        peak_bytes_of([&] { CHECK_VALUES(d.log_prob_sum(draws), {-n * std::log(100.0 * n)}); }),
        6 * draws.logical_bytes());
  }
}

BOOST_AUTO_TEST_CASE(an_impossible_category_is_never_drawn) {
  const Tensor probs = lg::tensor({0.0, 0.25, 0.0, 0.75, 0.0}, {.dtype = lg::f32});
  for (const auto& d : {dist::Categorical(probs), dist::Categorical::from_logits(lg::log(probs))}) {
    const Tensor draws = d.sample(rng, 2'000'000);
    BOOST_CHECK(lg::all(draws == 1 || draws == 3).item<bool>());
    CHECK_VALUES(d.icdf(lg::tensor({0.0, 1 - 0x1p-53, 1.0})), {1, 3, 3});
  }
  const Tensor counts = dist::Multinomial(1e9, probs.to(lg::f64)).sample(rng, 100);
  CHECK_VALUES(lg::sum(counts, 0), {0, 0.25e11, 0, 0.75e11, 0}, 5 * std::sqrt(3e-11));
}

BOOST_AUTO_TEST_CASE(tiny_concentrations_keep_their_shape) {
  constexpr std::int64_t n = 100'000;
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    const Tensor a = lg::scalar(0.001, {.dtype = dtype});
    const dist::Dirichlet dirichlet(lg::expand(a, 3));
    const Tensor shares = dirichlet.sample(rng, n);
    check_share(lg::amax(shares, -1) <= 0.99, 0.0091449456520585261, 0.00151);
    const Tensor x = dist::Beta(a, a).sample(rng, n);
    check_share(x > 0.01 && x < 0.99, 0.0045829634734084191, 0.00107);
    const Tensor y = dist::Gamma(a, 1.0).sample(rng, n);
    check_share(y < 1e-30, 0.93379237765867299, 0.00394);
    for (const Tensor& sum : {dirichlet.log_prob_sum(shares), dist::Beta(a, a).log_prob_sum(x),
                              dist::Gamma(a, 1.0).log_prob_sum(y)}) {
      BOOST_CHECK(std::isfinite(sum.item()));
    }
  }
}

BOOST_AUTO_TEST_CASE(huge_counts_and_shapes_take_no_longer) {
  const auto check = [&](const dist::Distribution& d, double mean, double mean_error,
                         double variance, double variance_error) {
    const Tensor gaps = d.sample(rng, 100'000) - mean;
    BOOST_CHECK_SMALL(lg::mean(gaps).item(), mean_error);
    BOOST_CHECK_SMALL(lg::var(gaps).item() - variance, variance_error);
  };
  check(dist::Binomial(1e9, 0.3), 3e8, 230, 2.1e8, 4.7e6);
  check(dist::Binomial(1e9, 3e-9), 3, 0.028, 2.999999991, 0.073);
  check(dist::Binomial::from_logits(1e15, std::log(1e15 / 3)), 1e15 - 3, 0.028, 3, 0.073);
  for (const double size : {1e4, 1e11, 1e18}) {
    check(dist::Poisson(size), size, 0.016 * std::sqrt(size), size, 0.023 * size);
    check(dist::Gamma(size, 1.0), size, 0.016 * std::sqrt(size), size, 0.023 * size);
  }
}

BOOST_AUTO_TEST_CASE(a_gamma_draw_moves_as_its_quantile_does) {
  for (const double shape : {0.05, 0.9, 7.0, 300.0}) {
    const lg::Generator start = rng;
    const auto draw = [&](const Tensor& a) {
      rng = start;
      return lg::sum(lg::log(dist::Gamma(a, 2.0).rsample(rng, 4)));
    };
    lg::Generator copy = start;
    const Tensor p = dist::Gamma(shape, 2.0).cdf(dist::Gamma(shape, 2.0).sample(copy, 4));
    const auto quantile = [&](const Tensor& a) {
      return lg::sum(lg::log(dist::Gamma(a, 2.0).icdf(p)));
    };
    LEANGRAD_CHECK_RULE(quantile, shape);
    CHECK_AGREES(lg::grad(draw)(shape), lg::grad(quantile)(shape), 1e-10);
    CHECK_AGREES(lg::hessian(draw)(shape), lg::hessian(quantile)(shape), 1e-9);
  }
  const auto of_many = [&](const Tensor& a) { return dist::Gamma(a, 1.0).rsample(rng, 1000); };
  BOOST_CHECK_LE(lg::vjp(of_many, 2.0).pullback.memory().saved_bytes, 16'000);
}

BOOST_AUTO_TEST_CASE(draws_do_not_depend_on_the_threads_or_on_earlier_values) {
  const auto draws = [](int threads, double earlier) {
    const int before = lg::get_num_threads();
    lg::set_num_threads(threads);
    lg::Generator generator(7);
    dist::Gamma(earlier, 1.0).sample(generator, 10);
    Tensors all;
    for (const dist::Distribution& d : std::vector<dist::Distribution>{
             dist::StudentT(3.0), dist::NegativeBinomial(4.0, 0.9),
             dist::BetaBinomial(1.0, 2.0, 500), dist::Categorical(lg::ones(9))}) {
      all.push_back(d.sample(generator, 20'000).to(lg::f64));
    }
    lg::set_num_threads(before);
    return lg::stack(all);
  };
  CHECK_AGREES(draws(1, 0.01), draws(3, 50), 0);
}

BOOST_AUTO_TEST_CASE(a_mixture_does_not_hold_every_component) {
  const Tensor centres = 100 * lg::expand(lg::unsqueeze(lg::arange(100), -1), {100, 10});
  const dist::Categorical weights(lg::ones(100));
  for (const dist::Distribution& components :
       std::vector<dist::Distribution>{dist::MultivariateNormal(centres, lg::eye(10)),
                                       dist::Normal(centres, 1.0).to_event(1)}) {
    Tensor x;
    // All of them would take 32 MB.
    BOOST_CHECK_LT(peak_bytes_of([&] {
                     x = dist::MixtureSameFamily(weights, components).sample(rng, {2, 2000});
                   }),
                   10'000'000);
    BOOST_CHECK_EQUAL(x.shape(), Shape(2, 2000, 10));
    CHECK_VALUES(lg::mean(x), {4950}, 0.05);
    CHECK_VALUES(lg::mean(lg::var(x, -1)), {1}, 0.04);
  }
}

BOOST_AUTO_TEST_CASE(an_ordered_logistic_needs_no_table) {
  const dist::OrderedLogistic d(lg::zeros(2000) + 1, lg::arange(500));
  const std::size_t peak = peak_bytes_of([&] {
    check_share(d.sample(rng) <= 1, 0.5, 0.056);
    CHECK_VALUES(d.log_cdf(1)[7], {-std::log(2.0)});
  });
  BOOST_CHECK_LT(peak, 500'000);  // It would take 8 MB.
}

BOOST_AUTO_TEST_CASE(a_huge_gamma_draw_has_a_slope) {
  const auto f = [&](const Tensor& a) { return lg::mean(dist::Gamma(a, 1.0).rsample(rng, 1000)); };
  CHECK_VALUES(lg::grad(f)(1e18), {1}, 1e-8);
}

BOOST_AUTO_TEST_SUITE_END()
