#include "distributions/families.hpp"

namespace {

// The mean of log p - log q under p, and how far that may be from the truth.
std::pair<double, double> estimate(const dist::Distribution& p, const dist::Distribution& q,
                                   lg::Generator& rng) {
  constexpr std::int64_t n = 20'000;
  const Tensor x = p.sample(rng, n);
  const Tensor ratios = p.log_prob(x) - q.log_prob(x);
  return {lg::mean(ratios).item(), 5 * std::sqrt(lg::var(ratios).item() / n) + 1e-12};
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(distributions_kl_divergence, Fixture)

BOOST_AUTO_TEST_CASE(each_closed_form_is_the_mean_log_ratio) {
  int pairs = 0;
  for_each_family([&](const FamilyRow& row) {
    const Tensors from = row.ordinary();
    Tensors to = from;
    for (std::size_t i = 0; i < to.size(); ++i) {
      const bool widens = row.name == "Uniform";
      if (std::ranges::count(row.fixed, i) == 0)
        to[i] = widens ? 1.5 * to[i] : to[i] * (0.8 - 0.2 * i) - 0.05 * lg::sin(to[i]);
    }
    const dist::Distribution p = row.make(from);
    const dist::Distribution q = row.make(to);
    if (throws<lg::TypeError>([&] { dist::kl_divergence(p, q); }, "no closed form")) return;
    ++pairs;
    const auto [mean, error] = estimate(p, q, rng);
    BOOST_CHECK_SMALL(dist::kl_divergence(p, q).item() - mean, error);
    BOOST_CHECK_SMALL(dist::kl_divergence(p, p).item(), 1e-13);
    const auto divergence = [&](const Tensors& each) {
      return Tensors{dist::kl_divergence(row.make(each), q)};
    };
    LEANGRAD_CHECK_RULE(lg::testing::TensorFunction(divergence), from,
                        RuleOptions{.max_saved_bytes = 512, .constants = row.fixed});
  });
  BOOST_CHECK_EQUAL(pairs, 30);
}

BOOST_AUTO_TEST_CASE(close_pairs_keep_their_digits) {
  for_each_family([](const FamilyRow& row) {
    for (const Reference& pair : references(row, "divergence")) {
      const auto divergence = [&](lg::DType dtype) {
        const auto of_field = [&](int i) {
          return row.make(converted(row.split(pair.fields[i]), dtype));
        };
        Tensor found = dist::kl_divergence(of_field(0), of_field(1));
        BOOST_CHECK_EQUAL(found.dtype(), dtype);
        return found;
      };
      BOOST_TEST_CONTEXT(lg::tensor(pair.fields[0]) << " from " << lg::tensor(pair.fields[1])) {
        CHECK_VALUES(divergence(lg::f64), pair.fields[2], pair.fields[2][0] > 1e-4 ? 1e-11 : 1e-4);
        if (is_single(pair.fields[1])) CHECK_VALUES(divergence(lg::f32), pair.fields[2], 1e-5);
      }
    }
  });
  const auto single = [](double x) { return lg::scalar(x, {.dtype = lg::f32}); };
  CHECK_VALUES(
      dist::kl_divergence(dist::Beta(single(40), 3000.0), dist::Beta(single(40.0078125), 3000.0)),
      {7.6246441674e-7}, 1e-6);
}

// With the correlation r, the product of the marginals is -log(1 - r^2) / 2 away.
BOOST_AUTO_TEST_CASE(a_weak_correlation_is_not_lost) {
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    const double r = 0x1p-30;
    const dist::MultivariateNormal full(0.0, lg::tensor({{1.0, r}, {r, 1.0}}).to(dtype));
    const dist::Distribution diagonal =
        dist::Normal(lg::zeros(2, {.dtype = dtype}), 1.0).to_event(1);
    CHECK_VALUES(dist::kl_divergence(full, diagonal), {r * r / 2}, 1e-6);
    CHECK_VALUES(dist::kl_divergence(diagonal, full), {r * r / 2}, 1e-6);
  }
}

BOOST_AUTO_TEST_CASE(no_divergence_is_negative) {
  for (const lg::DType dtype : {lg::f32, lg::f64}) {
    const Tensor a = lg::exp(6 * lg::randn(rng, {300, 2}, {.dtype = dtype}));
    const Tensor b =
        a * (1 + (dtype == lg::f32 ? 1e-7 : 2e-16) * lg::randn(rng, {300, 2}, {.dtype = dtype}));
    for (const auto make : std::initializer_list<decltype(FamilyRow::make)>{
             OF_P(Normal(p[0], p[1])), OF_P(Laplace(p[0], p[1])), OF_P(Gumbel(p[0], p[1])),
             OF_P(Weibull(p[0], p[1])), OF_P(Gamma(p[0], p[1])), OF_P(Beta(p[0], p[1])),
             OF_P(Dirichlet(lg::stack(p, -1))), OF_P(Categorical(lg::stack(p, -1)))}) {
      const Tensor found = dist::kl_divergence(make(lg::unbind(a, 1)), make(lg::unbind(b, 1)));
      BOOST_CHECK(lg::all(found >= 0).item<bool>());
    }
  }
}

// Where the two are equal, the slope is zero and the curvature is Fisher's information.
BOOST_AUTO_TEST_CASE(an_equal_pair_has_its_derivatives) {
  const auto beta = [](const Tensor& a) {
    return dist::kl_divergence(dist::Beta(2.0, 1.0), dist::Beta(a, 1.0));
  };
  CHECK_VALUES(lg::grad(beta)(2.0), {0});
  CHECK_VALUES(lg::grad(lg::grad(beta))(2.0), {0.25});
  LEANGRAD_CHECK_RULE(
      [](const Tensor& a, const Tensor& b) {
        return dist::kl_divergence(dist::Dirichlet(a), dist::Dirichlet(b)) +
               dist::kl_divergence(dist::Gumbel(a[0], a[1]), dist::Gumbel(b[0], b[1]));
      },
      lg::tensor({2.0, 70.0}), lg::tensor({2.1, 68.0}));
}

BOOST_AUTO_TEST_CASE(forms_of_one_kind_meet) {
  const Tensor loc = lg::tensor({0.5, -1.0});
  const dist::MultivariateNormal full(0.0, 1 + lg::eye(2));
  const dist::Distribution diagonal = dist::Normal(loc, 2.0).to_event(1);
  for (const auto& [p, q] : std::vector<std::pair<dist::Distribution, dist::Distribution>>{
           {dist::Exponential(2.0), dist::Chi2(3.0)},
           {dist::Bernoulli(0.2), dist::Bernoulli::from_logits(1.0)},
           {dist::OrderedLogistic(0.0, lg::tensor({0.0, 1.0})), dist::Categorical(lg::ones(3))},
           {diagonal, full},
           {full, diagonal},
           {diagonal, dist::Normal(0.0, 1.0).expand(2).to_event(1)},
           {dist::Delta(loc, 0.0, 1), full}}) {
    const auto [mean, error] = estimate(p, q, rng);
    BOOST_CHECK_SMALL(dist::kl_divergence(p, q).item() - mean, error);
  }
}

BOOST_AUTO_TEST_CASE(edges_and_masks) {
  CHECK_VALUES(dist::kl_divergence(dist::Bernoulli(lg::tensor({0.0, 0.0, 0.5})),
                                   dist::Bernoulli(lg::tensor({0.0, 0.5, 0.0}))),
               {0, std::log(2.0), inf});
  CHECK_VALUES(dist::kl_divergence(dist::Uniform(0.0, 2.0), dist::Uniform(0.0, 1.0)), {inf});
  // Such shapes make each a Normal, here one standard deviation apart.
  CHECK_VALUES(dist::kl_divergence(dist::Gamma(1e16, 1.0), dist::Gamma(1e16 + 1e8, 1.0)), {0.5},
               1e-7);
  const auto f = [](const Tensor& scale) {
    return lg::sum(
        dist::kl_divergence(dist::Normal(0.0, scale), dist::Normal(0.0, 1.0).mask(scale > 0)));
  };
  CHECK_VALUES(lg::grad(f)(lg::tensor({2.0, not_a_number})), {1.5, 0});
  CHECK_THROWS(TypeError, "no closed form for Normal and Gamma",
               dist::kl_divergence(dist::Normal(0.0, 1.0), dist::Gamma(1.0, 1.0)));
  CHECK_THROWS(DomainError, "scale must be positive",
               dist::kl_divergence(dist::Normal(0.0, 1.0), dist::Normal(0.0, -1.0)));
  CHECK_THROWS(DomainError, "one total_count",
               dist::kl_divergence(dist::Binomial(2, 0.5), dist::Binomial(3, 0.5)));
}

// One standard deviation apart gives 1/2, with a correction for skewness.
BOOST_AUTO_TEST_CASE(extreme_parameters_do_not_cancel_or_overflow) {
  const auto huge = dist::Poisson::from_log_rate(800.0);
  CHECK_VALUES(dist::kl_divergence(huge, huge), {0});
  CHECK_VALUES(dist::kl_divergence(dist::Geometric::from_logits(-800.0),
                                   dist::Geometric::from_logits(-801.0)),
               {std::exp(-1.0)});
  CHECK_VALUES(dist::kl_divergence(dist::Gamma(1e3, 1.0), dist::Gamma(1e-307, 1.0)),
               {1708.9283959888});
  const Tensor rate = lg::scalar(1e7, {.dtype = lg::f32});
  CHECK_VALUES(dist::kl_divergence(dist::Poisson(rate), dist::Poisson(rate + 1e3)),
               {0.05 - 1e-5 / 3}, 1e-6);
  CHECK_VALUES(dist::kl_divergence(dist::Poisson(1e16), dist::Poisson(1e16 + 1e8)),
               {0.5 - 1e-8 / 3});
  CHECK_VALUES(
      dist::kl_divergence(dist::Binomial(0x1p52, 0.5), dist::Binomial(0x1p52, 0.5 + 0x1p-27)),
      {0.5});
  CHECK_VALUES(dist::kl_divergence(dist::Cauchy(0.0, 1e200), dist::Cauchy(0.0, 2e200)),
               {std::log(9.0 / 8)});
  CHECK_VALUES(dist::kl_divergence(dist::Cauchy(1e200, 0.5), dist::Cauchy(0.0, 0.5)),
               {400 * std::log(10.0)});
}

BOOST_AUTO_TEST_CASE(broadcast_pairs_store_only_their_divergences) {
  constexpr int n = 100;
  const Tensor rows = lg::full({n, 1, n}, 2.0);
  const Tensor columns = lg::ones({n, n});
  const auto check = [&](const dist::Distribution& p, const dist::Distribution& q, double each) {
    // A vector for each pair would take 8 MB.
    BOOST_CHECK_LT(
        peak_bytes_of([&] { CHECK_VALUES(lg::mean(dist::kl_divergence(p, q)), {each}, 1e-10); }),
        2'000'000);
  };
  check(dist::Categorical(rows * lg::eye(n)[0]), dist::Categorical(columns), std::log(n));
  check(dist::Dirichlet(rows), dist::Dirichlet(columns),
        std::lgamma(2 * n) - std::lgamma(n) + n * (1 - lg::sum(1 / lg::arange(1, 2 * n)).item()));
  const dist::MultivariateNormal full(columns, lg::eye(n));
  const dist::Distribution diagonal = dist::Normal(rows, rows).to_event(1);
  check(dist::MultivariateNormal(rows, lg::eye(n)), full, 0.5 * n);
  check(diagonal, full, n * (2 - std::log(2.0)));
  check(full, diagonal, n * (std::log(2.0) - 0.25));
}

BOOST_AUTO_TEST_CASE(point_masses_and_images) {
  const Tensor points = lg::tensor({{1.0, 0.0}, {not_a_number, 0.0}});
  CHECK_VALUES(
      dist::kl_divergence(dist::Delta(points, {.event_dim = 1}).mask(lg::tensor({true, false})),
                          dist::Normal(lg::zeros(2), 1.0).to_event(1)),
      {0.5 + std::log(2 * M_PI), 0});
  const auto image = [](double loc, const dist::Transform& t) {
    return dist::TransformedDistribution(dist::Normal(loc, 1.0), t);
  };
  CHECK_VALUES(
      dist::kl_divergence(image(0, dist::SigmoidTransform()), image(3, dist::SigmoidTransform())),
      {4.5});
  CHECK_THROWS(TypeError, "no closed form",
               dist::kl_divergence(image(0, dist::SigmoidTransform()),
                                   image(3, dist::IntervalTransform(0.0, 2.0))));
}

BOOST_AUTO_TEST_SUITE_END()
