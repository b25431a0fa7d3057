// Latent sites whose entries are masked, or whose values round to an end of their support.
#include "support.hpp"

namespace {

using Model = std::function<void(lg::infer::Context&)>;
using Prior = dist::Distribution (*)(const Tensor& a);

Tensor all_but_last() { return lg::arange(4) < 3; }

Model padded(const dist::Distribution& prior) {
  return [prior](lg::infer::Context& c) {
    const auto members = c.plate("members", 4);
    const auto kept = c.mask(all_but_last());
    c.sample("z", prior);
  };
}

std::vector<dist::Distribution> one_prior_for_each_constraint() {
  using Image = dist::TransformedDistribution;
  const dist::Distribution pair = dist::Normal(lg::zeros(2), 1.0).to_event(1);
  return {dist::Normal(1.0, 2.0),
          dist::HalfNormal(1.0),
          dist::Beta(2.0, 3.0),
          dist::Gamma(lg::ones(2), 2.0).to_event(1),
          dist::Dirichlet(lg::ones(3)),
          dist::LKJCholesky(3, 2.0),
          Image(pair, dist::OrderedTransform()),
          Image(pair, dist::PositiveOrderedTransform())};
}

// With no data, the loss of the guide `family(a)` under the prior `family(2 a)` is their
// divergence. It and its slope must be within five standard errors.
void check_loss(Prior family, const Tensor& a, double loss, double slope, bool compiles = false) {
  constexpr int repeats = 20;
  constexpr double rate = 1e-12;
  const Model model = [&](lg::infer::Context& c) { c.sample("z", family(2 * a)); };
  const Model guide = [&](lg::infer::Context& c) {
    c.sample("z", family(a + c.param("shift", 0 * a)));
  };
  lg::Generator rng(5);
  lg::infer::SVI svi(model, guide, lg::optim::SGD({.learning_rate = rate}),
                     {.compile = compiles, .num_particles = 200, .vectorize_particles = true});
  std::vector<double> found;
  double before = 0;
  for (int i = 0; i < repeats; ++i) {
    found.push_back(svi.step(rng));
    const double after = svi.param("shift").item();
    found.push_back((std::exchange(before, after) - after) / rate);
  }
  const Tensor table = lg::tensor(found, {repeats, 2});
  const Tensor exact = lg::tensor({loss, slope});
  const Tensor error = lg::std(table, 0) / std::sqrt(repeats);
  BOOST_CHECK_MESSAGE(
      lg::all(lg::abs(lg::mean(table, 0) - exact) < 5 * error && error < 0.1 * lg::abs(exact))
          .item<bool>(),
      lg::mean(table, 0) << " against " << exact << ", with the errors " << error);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(infer_site, Fixture)

BOOST_AUTO_TEST_CASE(a_masked_latent_leaves_the_others_to_their_posterior, LARGE) {
  const Tensor z = lg::infer::NUTS({.num_samples = 1500, .warmup_steps = 300, .num_chains = 2})
                       .run(rng, padded(dist::HalfNormal(1.0)))["z"];
  const Tensor others = lg::slice(z, 2, 0, 3);
  CHECK_VALUES(lg::stack({lg::mean(others), lg::std(others)}),
               {std::sqrt(2 / M_PI), std::sqrt(1 - 2 / M_PI)}, 0.05);
  BOOST_CHECK_SMALL(lg::mean(lg::log(lg::select(z, 2, 3))).item(), 0.15);
}

BOOST_AUTO_TEST_CASE(its_coordinates_are_standard_normal_under_any_constraint) {
  const dist::Normal standard(0.0, 1.0);
  for (const dist::Distribution& prior : one_prior_for_each_constraint()) {
    const lg::infer::UnconstrainedModel density(padded(prior));
    const lg::infer::UnconstrainedModel bare(
        [&](lg::infer::Context& c) { c.sample("z", prior.expand(3)); });
    const auto expected = [&](const Tensor& u) {
      return bare(lg::slice(u, 0, 0, bare.size())) +
             standard.log_prob_sum(lg::slice(u, 0, bare.size(), u.size(0)));
    };
    const Tensor u = lg::randn(rng, density.size());
    CHECK_AGREES(density(u), expected(u));
    CHECK_AGREES(lg::grad(std::cref(density))(u), lg::grad(expected)(u));
  }
}

BOOST_AUTO_TEST_CASE(every_scope_that_leaves_it_out_counts_but_not_its_own_mask) {
  const Tensor u = lg::tensor({0.1, 0.2, 0.3, 0.4});
  const auto slopes = [&](const Model& model) {
    const lg::infer::UnconstrainedModel density(model);
    return lg::grad(std::cref(density))(u);
  };
  const Model nested = [](lg::infer::Context& c) {
    const auto outer = c.mask(lg::arange(4) != 0);
    const auto inner = c.mask(lg::arange(4) != 1);
    const auto weighted = c.scale(lg::tensor({1.0, 1.0, 0.0, 1.0}));
    c.sample("z", dist::Exponential(1.0).mask(all_but_last()));
  };
  CHECK_VALUES(slopes(nested), {-0.1, -0.2, -0.3, 1});
  const Model hidden = [](lg::infer::Context& c) {
    const auto nothing = c.mask(false);
    c.sample("z", dist::Exponential(lg::ones(4)));
  };
  CHECK_AGREES(slopes(hidden), -u);
  const Tensor kept = -lg::tanh(u / 2);
  CHECK_AGREES(slopes(padded(dist::Uniform(0.0, lg::tensor({1.0, 2.0, 3.0, not_a_number})))),
               lg::where(all_but_last(), kept, -u));
}

BOOST_AUTO_TEST_CASE(an_automatic_guide_leaves_it_where_it_starts) {
  std::vector<dist::Distribution> priors = one_prior_for_each_constraint();
  priors.push_back(dist::Uniform(0.0, lg::tensor({1.0, 2.0, 3.0, not_a_number})));
  for (const dist::Distribution& prior : priors) {
    const Model model = padded(prior);
    lg::infer::SVI svi(model, lg::infer::AutoNormal(model), lg::optim::SGD());
    for (const auto& [name, slope] : svi.loss_and_grads(rng).grads) {
      BOOST_CHECK(lg::all(slope[3] == 0).item<bool>());
      BOOST_CHECK(lg::all(lg::isfinite(slope)).item<bool>());
    }
    BOOST_CHECK(lg::all(lg::isfinite(svi.predict(rng, 2).at("z"))).item<bool>());
  }
}

// The long numbers come from mpmath.
BOOST_AUTO_TEST_CASE(a_sparse_dirichlet_is_scored_where_it_was_drawn, LARGE) {
  const Prior sparse = [](const Tensor& a) -> dist::Distribution {
    return dist::Dirichlet(lg::expand(a, 100));
  };
  check_loss(sparse, lg::scalar(0.001), 30.3716, -98985.8);
  for (const bool compiles : {false, true})
    check_loss(sparse, lg::scalar(0.01, {.dtype = lg::f32}), 30.1161, -9837.13, compiles);
}

BOOST_AUTO_TEST_CASE(so_is_every_draw_that_leaves_the_range_of_numbers, LARGE) {
  using Image = dist::TransformedDistribution;
  // As a shrinks, a log(x) is exponential in each of these. So the loss tends to 1 - log(2), and
  // its slope to -1 / a, for each variable.
  const auto check = [](Prior family, double count = 1) {
    for (const lg::DType dtype : {lg::f32, lg::f64})
      check_loss(family, lg::scalar(0.001, {.dtype = dtype}), count * (1 - M_LN2), -count * 1000,
                 dtype == lg::f32);
  };
#define OF_A(...) [](const Tensor& a) -> dist::Distribution { return __VA_ARGS__; }
  check(OF_A(dist::Gamma(a, 1.0)));
  check(OF_A(dist::InverseGamma(a, 1.0)));
  check(OF_A(dist::Chi2(a)));
  check(OF_A(dist::Beta(a, a)));
  check(OF_A(dist::Beta(1.0, a)));
  check(OF_A(dist::Pareto(1.0, a)));
  check(OF_A(dist::StudentT(a)));
  check(OF_A(dist::HalfStudentT(a)));
  check(OF_A(dist::LKJCholesky(2, a)));
  check(OF_A(dist::Gamma(a, 1.0).expand(4).mask(all_but_last()).to_event(1)), 3);
  check(OF_A(Image(dist::Beta(a, a), dist::AffineTransform(2.0, -3.0))));
  check(OF_A(Image(dist::Gamma(a, 1.0), dist::ExpTransform().inv())));
  check(OF_A(dist::unconstrained(dist::LKJCholesky(2, a))));
  // The logarithms of these are normal.
  const Tensor wide = lg::scalar(1000.0);
  check_loss(OF_A(dist::LogNormal(0.0, a)), wide, M_LN2 - 0.375, -0.00075);
  check_loss(OF_A(Image(dist::Normal(0.0, a), dist::SigmoidTransform())), wide, M_LN2 - 0.375,
             -0.00075);
  check_loss(OF_A(Image(dist::Normal(0.0, a / 50).expand(2), dist::OrderedTransform())), wide,
             2 * M_LN2 - 0.75, -0.0015);
  check_loss(OF_A(Image(dist::Normal(0.0, a / 200).expand(3), dist::CorrCholeskyTransform())), wide,
             3 * M_LN2 - 1.125, -0.00225);
#undef OF_A
}

BOOST_AUTO_TEST_CASE(an_automatic_guide_hands_on_its_logarithms_too) {
  const Model model = [](lg::infer::Context& c) { c.sample("z", dist::Gamma(0.001, 1.0)); };
  const lg::infer::AutoNormal guide(
      model, {.init_values = {{"z", lg::scalar(1e-300)}}, .init_scale = 100});
  lg::infer::SVI svi(model, guide, lg::optim::SGD(),
                     {.num_particles = 100, .vectorize_particles = true});
  CHECK_VALUES(svi.loss_and_grads(rng).grads.at("z.loc"), {-0.001}, 1e-9);
}

BOOST_AUTO_TEST_CASE(the_model_gets_the_draw_that_sample_gives) {
  const dist::Gamma tiny(lg::full(20, 0.001), 1.0);
  lg::Generator copy = rng;
  const Model model = [&](lg::infer::Context& c) { c.sample("z", tiny); };
  CHECK_VALUES(lg::infer::trace(rng, model)["z"].value, tiny.sample(copy).to_vector(), 0);
}

BOOST_AUTO_TEST_SUITE_END()
