#include "support.hpp"

namespace {

struct TransformRow {
  const char* name;
  dist::Transform transform;
  std::int64_t size = 3;
};

std::vector<TransformRow> transform_rows() {
  return {
      {"exp", dist::ExpTransform()},
      {"softplus", dist::SoftplusTransform()},
      {"affine", dist::AffineTransform(1.0, lg::tensor({2.0, -3.0, 0.5}))},
      {"sigmoid", dist::SigmoidTransform()},
      {"interval",
       dist::IntervalTransform(lg::tensor({-1.0, 2.0, -inf, -inf}),
                               lg::tensor({3.0, inf, 1.0, inf})),
       4},
      {"ordered", dist::OrderedTransform()},
      {"positive ordered", dist::PositiveOrderedTransform()},
      {"simplex", dist::StickBreakingTransform()},
      {"correlation", dist::CorrCholeskyTransform(), 6},
      {"composed",
       {dist::AffineTransform(0.0, 2.0), dist::OrderedTransform(), dist::ExpTransform()}},
  };
}

// The entries of an image that are free to move.
Tensor free_part(const Tensor& y, std::int64_t count) {
  if (y.dim() == 1) return lg::slice(y, 0, 0, count);
  return lg::masked_select(y, lg::tril(lg::ones_like(y), -1) > 0);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(distributions_composite, Fixture)

BOOST_AUTO_TEST_CASE(each_transform_is_a_bijection_with_its_jacobian) {
  for (const TransformRow& row : transform_rows()) {
    BOOST_TEST_CONTEXT(row.name) {
      const dist::Transform& t = row.transform;
      const Tensor x = lg::randn(rng, {2, row.size});
      const Tensor y = t(x);
      BOOST_CHECK_EQUAL(t.forward_shape(x.shape()), y.shape());
      BOOST_CHECK(lg::all(t.codomain().check(y)).item<bool>());
      CHECK_AGREES(t.inv(y), x, 1e-11);
      CHECK_AGREES(t.inv().log_abs_det_jacobian(y), -t.log_abs_det_jacobian(x, y), 1e-11);
      const Tensor jacobian =
          lg::jacobian([&](const Tensor& u) { return free_part(t(u), row.size); })(x[0]);
      CHECK_AGREES(lg::sum(t.log_abs_det_jacobian(x)[0]), lg::log(lg::abs(lg::det(jacobian))),
                   1e-11);
      LEANGRAD_CHECK_RULE(
          [&](const Tensor& u) {
            return Tensors{t(u), t.log_abs_det_jacobian(u), t.inv(t(u))};
          },
          x);
      BOOST_CHECK_LE(lg::vjp(t, x).pullback.memory().saved_bytes, 4 * y.logical_bytes());
      for (const double far : {-300.0, 300.0})
        BOOST_CHECK(
            std::isfinite(lg::sum(t.log_abs_det_jacobian(lg::full(row.size, far))).item()) ||
            row.name == std::string("composed"));
    }
  }
}

BOOST_AUTO_TEST_CASE(bounds_are_differentiable_and_checked) {
  const auto f = [](const Tensor& low, const Tensor& high, const Tensor& x) {
    const dist::Transform t = dist::biject_to(dist::Uniform(low, high).support());
    return Tensors{t(x), t.log_abs_det_jacobian(x)};
  };
  LEANGRAD_CHECK_RULE(f, -1.0, 2.0, lg::tensor({-3.0, 0.5}));
  CHECK_VALUES(dist::IntervalTransform(-1.0, 0.0)(40.0), {-std::exp(-40.0)});
  CHECK_THROWS(DomainError, "IntervalTransform: low must be below high, got 3",
               f(lg::scalar(3.0), lg::scalar(2.0), lg::scalar(0.0)));
  CHECK_THROWS(DomainError, "ExpTransform: the value must not be negative, got -1",
               dist::ExpTransform().inv(-1.0));
  CHECK_THROWS(DomainError, "scale must be finite and not 0", dist::AffineTransform(0.0, 0.0)(1.0));
  CHECK_THROWS(ShapeError, "a size n (n - 1) / 2", dist::CorrCholeskyTransform()(lg::ones(2)));
  CHECK_THROWS(TypeError, "biject_to: the set must be continuous",
               dist::biject_to(dist::Poisson(1.0).support()));
}

BOOST_AUTO_TEST_CASE(a_transformed_distribution_keeps_masks_and_events) {
  const Tensor y = lg::tensor({{0.5, -1.0}, {2.0, 3.0}});
  const dist::Normal base(lg::zeros(2), 2.0);
  const dist::LogNormal same(lg::zeros(2), 2.0);
  CHECK_AGREES(
      dist::TransformedDistribution(base.mask(y > 0).to_event(1), dist::ExpTransform()).log_prob(y),
      same.mask(y > 0).to_event(1).log_prob(y));
  const dist::TransformedDistribution image(base, dist::ExpTransform());
  CHECK_AGREES(image.log_cdf(lg::abs(y)), same.log_cdf(lg::abs(y)));
  CHECK_VALUES(image.cdf(-1.0), {0, 0});
  CHECK_VALUES(image.log_prob(lg::tensor({0.0, inf})), {-inf, -inf});
  CHECK_THROWS(DomainError, "the value must not be negative, got -1 at index [0, 1]",
               image.log_prob(y));

  const auto f = [&](const Tensor& rising) {
    return dist::TransformedDistribution(base, dist::OrderedTransform())
        .mask(lg::tensor({false, true}))
        .log_prob_sum(rising);
  };
  CHECK_VALUES(lg::grad(f)(y), {0, 0, 0.5, -1});
}

BOOST_AUTO_TEST_CASE(a_delta_shares_its_value) {
  const Tensor v = lg::randn(rng, {8192, 9}, {.dtype = lg::f32});
  const dist::Distribution d = dist::Delta(v, -0.5, 1).expand({8192, 8192});
  const std::size_t peak = peak_bytes_of([&] {
    const Tensor draw = d.rsample(rng);
    BOOST_CHECK_EQUAL(draw.shape(), Shape(8192, 8192, 9));
    const Tensor scores = d.log_prob(draw);
    BOOST_CHECK_EQUAL(scores.shape(), Shape(8192, 8192));
    BOOST_CHECK_EQUAL(scores.storage_bytes(), 4);
    CHECK_VALUES(scores[5][7], {-0.5});
  });
  BOOST_CHECK_LT(peak, 100);
  const dist::Delta small(lg::tensor({1.0, 2.0}));
  CHECK_VALUES(small.log_prob(2), {-inf, 0});
  CHECK_VALUES(small.mask(lg::tensor({false, true})).log_prob(lg::tensor({not_a_number, 2.0})),
               {0, 0});
  CHECK_VALUES(small.cdf(1.5), {1, 0});
  LEANGRAD_CHECK_RULE(
      [&](const Tensor& x, const Tensor& c) {
        return Tensors{dist::Delta(x, c).rsample(rng, 2), dist::Delta(x, c).log_prob(x)};
      },
      1.0, 2.0, RuleOptions{.max_saved_bytes = 0});
}

BOOST_AUTO_TEST_CASE(mixtures_take_any_components) {
  const dist::Categorical weights(lg::tensor({0.25, 0.75}));
  const dist::MixtureSameFamily steps(
      weights, dist::Uniform(lg::tensor({0.0, 2.0}), lg::tensor({1.0, 5.0})));
  CHECK_VALUES(lg::exp(steps.log_prob(lg::tensor({0.5, 1.5, 3.0}))), {0.25, 0, 0.25});
  CHECK_THROWS(DomainError, "MixtureSameFamily: the value must not be above its upper bound, got 6",
               steps.log_prob(6.0));

  const Tensor centres = lg::tensor({{-5.0, 0.0}, {5.0, 1.0}});
  const dist::MixtureSameFamily full(weights, dist::MultivariateNormal(centres, lg::eye(2)));
  const dist::MixtureSameFamily diagonal(weights, dist::Normal(centres, 1.0).to_event(1));
  const Tensor x = full.sample(rng, 10'000);
  CHECK_AGREES(full.log_prob(x), diagonal.log_prob(x));
  CHECK_VALUES(full.mean(), {2.5, 0.75});
  CHECK_VALUES(diagonal.variance(), {19.75, 1.1875});
  CHECK_VALUES(lg::mean(x, 0), {2.5, 0.75}, 0.09);
  CHECK_THROWS(ShapeError, "must end in the 2 categories",
               dist::MixtureSameFamily(weights, dist::Normal(lg::ones(3), 1.0)));

  const dist::ZeroInflated hurdle =
      dist::ZeroInflated::from_gate_logits(dist::Pareto(1.0, 3.0), 0.0);
  CHECK_VALUES(lg::exp(hurdle.log_prob(lg::tensor({0.0, 2.0}))), {0.5, 1.5 / 16});
}

BOOST_AUTO_TEST_CASE(a_mixture_takes_over_the_mask_of_its_components) {
  const Tensor rows = lg::tensor({{1.0, 1.0}, {not_a_number, not_a_number}});
  const Tensor x = lg::tensor({0.5, not_a_number});
  const Tensor observed = lg::unsqueeze(lg::tensor({true, false}), -1);
  const dist::Categorical weights(rows);
  const dist::Uniform components(0.0, 2 * rows);
  CHECK_VALUES(dist::MixtureSameFamily(weights, components.mask(observed)).log_prob(x),
               {-std::log(2.0), 0});
  CHECK_VALUES(dist::MixtureSameFamily(weights, components.mask(false)).log_prob(x), {0, 0});
  CHECK_THROWS(ShapeError, "a mask must broadcast along the component axis",
               dist::MixtureSameFamily(weights, components.mask(lg::tensor({true, false}))));
  const dist::Categorical even(lg::ones(2));
  CHECK_THROWS(DomainError, "Uniform: high must be finite, got nan",
               dist::MixtureSameFamily(even, components).log_prob(0.5));
  CHECK_THROWS(DomainError, "MixtureSameFamily: the value must not be NaN",
               dist::MixtureSameFamily(even, dist::Uniform(0.0, rows[0])).log_prob(x));

  // What is hidden within an event is integrated out.
  const auto boxes =
      dist::Uniform(0.0, 2 * lg::ones({2, 2})).mask(lg::tensor({true, false})).to_event(1);
  CHECK_VALUES(dist::MixtureSameFamily(even, boxes).log_prob(x), {-std::log(2.0)});
}

BOOST_AUTO_TEST_CASE(an_image_holds_its_ends_and_its_draws) {
  const dist::TransformedDistribution narrow(dist::Uniform(0.0, 1.0),
                                             dist::AffineTransform(0.1, 0.3));
  CHECK_VALUES(narrow.log_prob(lg::tensor({0.1, 0.4})), {-std::log(0.3), -std::log(0.3)});
  CHECK_THROWS(DomainError,
               "TransformedDistribution: the value must not be above its upper bound, got 0.5",
               narrow.log_prob(0.5));
  CHECK_VALUES(narrow.validate_args(false).log_prob(0.5), {-inf});
  const dist::TransformedDistribution partial(dist::Uniform(-1.0, 2.0), dist::ExpTransform().inv());
  CHECK_THROWS(DomainError, "must not be above", partial.log_prob(1.0));

  const Tensor half = lg::scalar(0.5, {.dtype = lg::f32});
  const dist::Normal wide(0.0, 20 * half);
  for (const dist::TransformedDistribution& d :
       {dist::TransformedDistribution(dist::Beta(half, half), dist::AffineTransform(10.0, 0.3)),
        dist::TransformedDistribution(wide, dist::SigmoidTransform()),
        dist::TransformedDistribution(
            wide, {dist::SigmoidTransform(), dist::AffineTransform(0.1, -0.3)})}) {
    BOOST_CHECK(lg::all(lg::isfinite(d.log_prob(d.sample(rng, 10'000)))).item<bool>());
  }
}

BOOST_AUTO_TEST_CASE(an_atom_is_never_taken_for_a_density) {
  const dist::ZeroInflated inner(dist::Exponential(1.0), 0.5);
  CHECK_VALUES(dist::ZeroInflated(inner, 0.5).log_prob(lg::tensor({0.0, 1.0})),
               {std::log(0.75), std::log(0.25) - 1});
  CHECK_THROWS(TypeError, "with no atom",
               dist::TransformedDistribution(inner, dist::ExpTransform()));
  const dist::MixtureSameFamily mixed(dist::Categorical(lg::ones(2)), inner.expand(2));
  CHECK_THROWS(TypeError, "with no atom", dist::unconstrained(mixed));
}

BOOST_AUTO_TEST_CASE(unconstrained_is_the_image_under_biject_to) {
  const Tensor u = lg::tensor({-0.7, 1.3});
  for (const dist::Distribution& base : std::vector<dist::Distribution>{
           dist::Normal(0.5, 2.0), dist::Gamma(2.0, 3.0), dist::Beta(2.0, 3.0)}) {
    for (const dist::Transform& t : std::vector<dist::Transform>{
             dist::AffineTransform(2.0, -3.0),
             dist::IntervalTransform(2.0, 5.0),
             dist::SoftplusTransform(),
             {dist::ExpTransform(), dist::AffineTransform(lg::scalar(1.0), -2.0)}}) {
      const dist::TransformedDistribution d(base, t);
      const dist::Transform back = dist::biject_to(d.support());
      CHECK_AGREES(dist::unconstrained(d).log_prob(u),
                   d.log_prob(back(u)) + back.log_abs_det_jacobian(u));
    }
  }
  LEANGRAD_CHECK_RULE(
      [](const Tensor& loc, const Tensor& scale, const Tensor& x) {
        const dist::TransformedDistribution d(dist::Gamma(2.0, 3.0),
                                              dist::AffineTransform(loc, scale));
        return dist::unconstrained(d).log_prob(x);
      },
      1.0, -2.0, u);
  const dist::TransformedDistribution invalid(dist::Normal(0.0, 1.0),
                                              dist::IntervalTransform(lg::scalar(3.0), 2.0));
  CHECK_THROWS(DomainError, "low must be below high", dist::unconstrained(invalid).log_prob(u));
}

BOOST_AUTO_TEST_CASE(pyro_spellings) {
  const dist::Distribution joint =
      dist::Independent(dist::Normal(lg::zeros(2), 1.0), 1).expand_by({4, 3});
  BOOST_CHECK_EQUAL(joint.batch_shape(), Shape(4, 3));
  BOOST_CHECK_EQUAL(joint.event_dim(), 1);
  CHECK_VALUES(dist::ZeroInflatedPoisson(4.0, 0.25).mean(), {3});
  CHECK_VALUES(dist::ZeroInflatedNegativeBinomial(2.0, 0.5, 0.2).log_prob(0), {std::log(0.4)});
  const Tensor covariance = lg::tensor({{4.0, 2.0}, {2.0, 5.0}});
  CHECK_VALUES(dist::MultivariateNormal(0.0, covariance).scale_tril(), {2, 0, 1, 2});
  CHECK_VALUES(dist::MultivariateNormal::from_precision(0.0, covariance).covariance_matrix(),
               {5.0 / 16, -0.125, -0.125, 0.25});
  CHECK_VALUES(dist::MultivariateNormal::from_covariance(0.0, covariance).stddev(),
               {2, std::sqrt(5.0)});
  const dist::ComposeTransform twice({dist::ExpTransform(), dist::ExpTransform()});
  CHECK_VALUES(twice(0.0), {std::exp(1.0)});
  CHECK_VALUES(dist::constraints::greater_than(1.0).check(lg::arange(3.0)), {0, 0, 1});
  CHECK_VALUES(dist::constraints::less_than(1.0).check(lg::arange(3.0)), {1, 0, 0});
  CHECK_VALUES(dist::Bernoulli(0.75).logits(), {std::log(3.0)});
  CHECK_VALUES(dist::Bernoulli::from_logits(800.0).logits(), {800});
  CHECK_VALUES(dist::Bernoulli::from_logits(0.0).probs(), {0.5});
  CHECK_VALUES(dist::constraints::positive.check(lg::tensor({0.0, 1.0})), {0, 1});
  CHECK_VALUES(
      dist::Delta(lg::ones(2), {.log_density = -2.0, .event_dim = 1}).log_prob(lg::ones(2)), {-2});
}

BOOST_AUTO_TEST_SUITE_END()
