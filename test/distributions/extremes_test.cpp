// Tiny and huge parameters, and values that round away. Long numbers come from mpmath or SciPy.
#include "support.hpp"

namespace {

using In = const Tensor&;

Tensor single(double x) { return lg::scalar(x, {.dtype = lg::f32}); }

void check_log_prob(const dist::Distribution& d, double at, double value, double slope) {
  const auto found = lg::value_and_grad([&](In u) { return d.log_prob(u); })(at);
  CHECK_VALUES(lg::stack({found.value, found.grads[0]}), {value, slope});
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(distributions_extremes, Fixture)

BOOST_AUTO_TEST_CASE(any_bounds_hand_on_exact_logarithms) {
  using Image = dist::TransformedDistribution;
  const dist::Beta beta(5.0, 5.0);
  const double log_630 = std::log(630.0);
  const auto behind = [&](In low, In high) {
    return Image(beta, dist::IntervalTransform(low, high).inv());
  };
  check_log_prob(behind(lg::scalar(0.0), lg::scalar(1.0)), 40, log_630 - 200, -5);
  // A bound that is exactly 0 still moves the value, and the width.
  const auto of_low = [&](In low) { return behind(low, lg::scalar(1.0)).log_prob(std::log(3.0)); };
  CHECK_VALUES(lg::grad(of_low)(0.0), {4.0 / 3 - 4 - 1});
  check_log_prob(Image(dist::Gamma(5.0, 5.0), dist::IntervalTransform(0.0, inf).inv()), -800,
                 std::log(3125.0 / 24) - 4000, 5);

  const dist::Distribution moved =
      dist::unconstrained(Image(beta, dist::AffineTransform(2.0, 3.0)));
  check_log_prob(moved, 40, log_630 - 200, -5);
  check_log_prob(moved, -40, log_630 - 200, 5);
  check_log_prob(moved, 35, log_630 - 175, -5);

  const double log_two_pi = std::log(2 * M_PI);
  const dist::Normal normal(0.0, 1.0);
  check_log_prob(dist::unconstrained(Image(normal, dist::IntervalTransform(2.0, 5.0))), 40,
                 -800 - log_two_pi / 2, -40);
  CHECK_VALUES(dist::unconstrained(Image(normal.expand(2), dist::OrderedTransform()))
                   .log_prob(lg::tensor({1.0, -40.0})),
               {-800.5 - log_two_pi});
  check_log_prob(dist::unconstrained(dist::HalfCauchy(2.0)), 800, std::log(4 / M_PI) - 800, -1);
  check_log_prob(dist::unconstrained(dist::HalfStudentT(2.0)), 800, std::log(2.0) - 1600, -2);
  check_log_prob(dist::unconstrained(dist::Pareto(2.0, 3.0)), 800, std::log(24.0) - 2400, -3);
}

BOOST_AUTO_TEST_CASE(any_image_keeps_the_distance_from_its_ends) {
  using Image = dist::TransformedDistribution;
  const double log_630 = std::log(630.0);
  // With y = e^x on (1, e), x is (e - 1) e^u near 0, and 1 - x is (1 - 1 / e) e^-u near 1.
  const dist::Distribution curved =
      dist::unconstrained(Image(dist::Beta(5.0, 5.0), dist::ExpTransform()));
  check_log_prob(curved, -40, log_630 + 5 * (std::log(M_E - 1) - 40), 5);
  check_log_prob(curved, 40, log_630 + 5 * (std::log(1 - 1 / M_E) - 40), -5);
  // The component with the heavier tail is all that is left.
  const dist::Distribution mixed = dist::unconstrained(
      dist::MixtureSameFamily(dist::Categorical(lg::ones(2)),
                              Image(dist::Beta(lg::tensor({5.0, 9.0}), lg::tensor({5.0, 9.0})),
                                    dist::AffineTransform(2.0, 3.0))));
  check_log_prob(mixed, 40, std::log(315.0) - 200, -5);
  check_log_prob(mixed, -40, std::log(315.0) - 200, 5);
}

BOOST_AUTO_TEST_CASE(a_quantile_at_an_end_moves_by_one_over_the_density) {
  const dist::TruncatedNormal bounded(0.0, 1.0, -1.0, 2.0);
  const auto quantile = [&](In p) { return lg::sum(bounded.icdf(p)); };
  const double mass = (std::erf(M_SQRT2) + std::erf(M_SQRT1_2)) * std::sqrt(M_PI / 2);
  CHECK_VALUES(lg::grad(quantile)(lg::tensor({0.0, 1.0})),
               {mass * std::exp(0.5), mass * std::exp(2.0)});
  CHECK_VALUES(lg::grad(lg::grad(quantile))(0.0), {-mass * mass * M_E});
  const auto searched = [](In p) { return lg::sum(dist::Beta(1.0, 4.0).icdf(p)); };
  CHECK_VALUES(lg::grad(searched)(lg::tensor({0.0, 1.0})), {0.25, inf});
}

BOOST_AUTO_TEST_CASE(an_entropy_finds_all_the_mass) {
  CHECK_VALUES(dist::BetaBinomial(1.0, 0.001, 1e4).entropy(), {0.11922791798980095}, 1e-9);
  CHECK_VALUES(dist::ZeroInflated(dist::Poisson(1e4), 0.005).entropy(), {6.02545894953265}, 1e-9);
  const dist::MixtureSameFamily apart(dist::Categorical(lg::tensor({0.001, 0.999})),
                                      dist::Poisson(lg::tensor({1.0, 1e4})));
  CHECK_VALUES(apart.entropy(), {6.027288382481967}, 1e-9);
  CHECK_VALUES(dist::Poisson(3.0).expand({2'000'000}).entropy()[5], {1.9314701981485691});
  CHECK_THROWS(DomainError, "entropy sums over at most",
               dist::ZeroInflated(dist::Poisson(1e12), 0.005).entropy());
}

BOOST_AUTO_TEST_CASE(a_quantile_of_counts_reaches_its_probability) {
  CHECK_VALUES(dist::Binomial(2 * lg::arange(15) + 1, 0.5).icdf(0.5), lg::arange(15).to_vector());
  CHECK_VALUES(dist::Geometric(0.5).icdf(lg::tensor({0.5, 0.75, 0.875, 0.876})), {0, 1, 2, 3});
  CHECK_VALUES(dist::Poisson(lg::tensor({0.0, 3.0})).icdf(1.0), {0, inf});
  CHECK_VALUES(dist::Binomial(5, lg::tensor({0.0, 1e-9, 1.0})).icdf(1.0), {0, 5, 5});
}

BOOST_AUTO_TEST_CASE(a_quantile_that_is_no_root_does_not_move) {
  const auto slope = [](const auto& f, double at) { return lg::grad(f)(at); };
  CHECK_VALUES(slope([](In a) { return dist::Gamma(a, 1.0).icdf(0.3); }, 1e-3), {0});
  CHECK_VALUES(slope([](In a) { return dist::Chi2(a).icdf(0.3); }, 1e-3), {0});
  CHECK_VALUES(slope(
                   [](In a) {
                     return lg::sum(dist::Beta(a, a).icdf(lg::tensor({0.1, 0.9})));
                   },
                   1e-3),
               {0});
  CHECK_VALUES(slope(
                   [](In df) {
                     return lg::sum(dist::StudentT(df).icdf(lg::tensor({0.1, 0.9})));
                   },
                   1e-3),
               {not_a_number});  // These overflow.
  CHECK_VALUES(
      slope([](In loc) { return dist::ZeroInflated(dist::Normal(loc, 1.0), 0.5).icdf(0.4); }, 0.1),
      {0});
  CHECK_VALUES(slope([](In loc) { return dist::StudentT(3.0, loc).icdf(0.5); }, 0), {1});
}

BOOST_AUTO_TEST_CASE(a_certain_cdf_has_a_slope) {
  CHECK_VALUES(lg::grad([](In p) { return dist::Binomial(5, p).cdf(0); })(0.0), {-5});
  CHECK_VALUES(lg::grad([](In rate) { return dist::Poisson(rate).cdf(0); })(0.0), {-1});
  CHECK_VALUES(lg::grad([](In p) { return dist::NegativeBinomial(3.0, p).log_cdf(0); })(0.0), {-3});
  CHECK_VALUES(lg::grad([](In p) { return dist::Geometric(p).cdf(0); })(1.0), {1});
  CHECK_VALUES(
      lg::grad([](In cuts) { return dist::OrderedLogistic(0.0, cuts).cdf(1); })(lg::zeros(2)),
      {0, 0.25});
  CHECK_VALUES(
      lg::grad([](In cuts) { return dist::OrderedLogistic(0.0, cuts).mean(); })(lg::zeros(2)),
      {-0.25, -0.25});
  CHECK_VALUES(lg::grad([](In predictor) {
                 return dist::OrderedLogistic(predictor, lg::zeros(2)).log_survival(2);
               })(0.0),
               {0});
}

BOOST_AUTO_TEST_CASE(a_tiny_shape_keeps_its_upper_tail) {
  CHECK_VALUES(dist::Gamma(lg::tensor({1e-20, 1e-12, 0.019}), 1.0)
                   .log_survival(lg::tensor({0.5, 0.5, 0.99})),
               {-46.631924731925701, -28.211243987972812, -5.44442530463973});
  CHECK_VALUES(dist::Gamma(single(1e-4), 1.0).log_survival(0.9), {-10.556612331544346}, 1e-6);
  const Tensor a = lg::tensor({1e-20, 0.019, 1e-9});
  CHECK_VALUES(
      dist::Beta(a, lg::tensor({2.0, 1e-3, 1e4})).log_survival(lg::tensor({0.1, 0.45, 1e-5})),
      {-45.713384830940172, -0.051081154661180299, -20.122801718311392});
  CHECK_VALUES(dist::Beta(2.0, 1e-20).log_cdf(0.9), {-45.713384830940172});
  LEANGRAD_CHECK_RULE(
      [](In log_a, In b, In x) {
        return dist::Beta(lg::exp(log_a), b).log_survival(x) +
               dist::Gamma(lg::exp(log_a), b).log_survival(x);
      },
      -30.0, 2.0, 0.1);
}

// At its mean a cdf exceeds 1/2 by skewness / (6 sqrt(2 pi)).
BOOST_AUTO_TEST_CASE(a_huge_shape_has_a_centre) {
  const double unit = 1 / (3 * std::sqrt(2 * M_PI));
  CHECK_VALUES(dist::Gamma(1e17, 1.0).cdf(1e17), {0.5 + unit / std::sqrt(1e17)});
  CHECK_VALUES(dist::Poisson(1e18).cdf(1e18), {0.5}, 1e-8);
  CHECK_VALUES(dist::Beta(1e18, 1e18).cdf(0.5), {0.5});
  CHECK_VALUES(dist::Beta(1e12, 3e12).cdf(0.25), {0.5 + unit / std::sqrt(3e12)}, 1e-9);
  // Two deviations out, where a continued fraction is quick.
  CHECK_VALUES(dist::Gamma(1e12, 1.0).cdf(1e12 + 2e6),
               {dist::Gamma(1e12 - 1, 1.0).cdf(1e12 + 2e6 - 1 - 1e-6).item()}, 1e-10);
}

BOOST_AUTO_TEST_CASE(a_beta_binomial_may_be_large_in_every_way) {
  CHECK_VALUES(dist::BetaBinomial(single(1e6), 1e6, 1e6).log_prob(5e5), {-7.3362794773476133},
               1e-5);
  CHECK_VALUES(dist::BetaBinomial(1e14, 2e14, 3e14).log_prob(1e14), {-17.180875220388884});
  CHECK_VALUES(dist::BetaBinomial(2.0, 1e6, 1e6).log_prob(0), {-1.3862938611202656});
  LEANGRAD_CHECK_RULE([](In a, In b) { return dist::BetaBinomial(a, b, 3000).log_prob(1100); },
                      900.0, 2000.0);
}

BOOST_AUTO_TEST_CASE(a_truncated_quantile_keeps_its_digits) {
  // So far out it is exponential, and so wide it is uniform.
  CHECK_VALUES(dist::TruncatedNormal(-1e8, 1.0, 0.0, inf).icdf(lg::tensor({1e-9, 0.5, 0.75})),
               {-1e-8 * std::log1p(-1e-9), 1e-8 * std::log(2.0), 1e-8 * std::log(4.0)});
  CHECK_VALUES(dist::TruncatedNormal(1e8, 1.0, -inf, 0.0).icdf(0.25), {-1e-8 * std::log(4.0)});
  CHECK_VALUES(lg::mean(dist::TruncatedNormal(-1e8, 1.0, 0.0, inf).sample(rng, 10'000)), {1e-8},
               0.05);
  CHECK_VALUES(dist::TruncatedNormal(single(1.5), 1e5, -1.0, 0.0).icdf(0.99), {-0.01}, 1e-5);
  const Tensor p = lg::tensor({1e-4, 0.3, 0.999});
  for (const dist::TruncatedNormal& d :
       {dist::TruncatedNormal(-10.5, 1.0, 0.0, inf), dist::TruncatedNormal(9.0, 1.0, 0.0, 0.09)})
    CHECK_VALUES(d.cdf(d.icdf(p)), p.to_vector(), 1e-10);
  LEANGRAD_CHECK_RULE([](In loc, In scale,
                         In low) { return dist::TruncatedNormal(loc, scale, low, inf).icdf(0.3); },
                      -20.0, 1.0, 0.0);
}

BOOST_AUTO_TEST_CASE(what_overflows_on_the_way_is_still_right) {
  CHECK_VALUES(dist::Geometric::from_logits(-800.0).entropy(), {801});
  CHECK_VALUES(dist::NegativeBinomial::from_logits(0.0, 800.0).mean(), {0});
  CHECK_VALUES(dist::NegativeBinomial::from_logits(0.0, 800.0).variance(), {0});
  CHECK_VALUES(dist::Categorical(lg::tensor({1e308, 1e308})).probs(), {0.5, 0.5});
}

BOOST_AUTO_TEST_SUITE_END()
