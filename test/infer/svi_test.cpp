#include "support.hpp"

namespace {

using lg::infer::Context;
using lg::infer::SVI;
using In = const Tensor&;
using Program = std::function<void(Context&, In)>;
using Fitter = SVI<Program, Program>;
namespace sets = dist::constraints;

void model(Context& c, In x) {
  auto rows = c.plate("data", x.size(0));
  const Tensor z = c.sample("z", dist::Normal(0.0, 5.0).expand(x.shape()).to_event(1));
  c.deterministic("twice", 2.0 * z);
  c.observe("obs", dist::Normal(z, 1.0).to_event(1), x);
}

void guide(Context& c, In x) {
  const Tensor offset = c.param("offset", lg::scalar(0.0));
  auto rows = c.plate("data", x.size(0));
  const Tensor kept = dist::Bernoulli::from_logits(x).sample(c.generator()) > 0;
  c.sample("z", dist::Normal(x + offset, 1.0).mask(kept).to_event(1));
}

void no_guide(Context& /*c*/, In /*x*/) {}

// The gradient over many particles must be within four standard errors of the exact one.
void check_unbiased(const Program& of_model, const Program& of_guide, In data, In exact) {
  constexpr int repeats = 30;
  lg::Generator rng(3);
  Fitter svi(of_model, of_guide, lg::optim::SGD(),
             {.num_particles = 8000, .vectorize_particles = true});
  Tensors estimates;
  for (int i = 0; i < repeats; ++i)
    estimates.push_back(svi.loss_and_grads(rng, data).grads.at("logits"));
  const Tensor all = lg::stack(estimates);
  const Tensor error = lg::std(all, 0) / std::sqrt(repeats);
  BOOST_CHECK_MESSAGE(lg::all(lg::abs(lg::mean(all, 0) - exact) <= 4 * error).item<bool>(),
                      lg::mean(all, 0) << " against " << exact);
  BOOST_CHECK_LT(lg::amax(error).item(), 0.03 * lg::amax(lg::abs(exact)).item());
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(infer_svi, Fixture)

BOOST_AUTO_TEST_CASE(compiled_steps_equal_eager_ones_on_a_last_smaller_batch) {
  lg::infer::SVI fast(model, guide, lg::optim::Adam({.learning_rate = 1e-2}), {.compile = true});
  lg::infer::SVI plain(model, guide, lg::optim::Adam({.learning_rate = 1e-2}));
  std::array generators{rng, rng};
  std::array<std::vector<double>, 2> losses;
  for (int step = 0; step <= 1000; ++step) {
    const Tensor batch = lg::randn(rng, {step < 1000 ? 10 : 5, 20});
    losses[0].push_back(fast.step(generators[0], batch));
    losses[1].push_back(plain.step(generators[1], batch));
  }
  CHECK_VALUES(lg::tensor(losses[0]), losses[1], 1e-11);
  CHECK_AGREES(fast.param("offset"), plain.param("offset"), 1e-10);
  BOOST_CHECK_EQUAL(fast.stats().recordings, 2);
  BOOST_CHECK_EQUAL(generators[0].calls(), generators[1].calls());
}

BOOST_AUTO_TEST_CASE(the_scale_of_a_subsample_follows_its_size) {
  const auto mean = [](Context& c, In y) {
    const Tensor mu = c.param("mu", 0.5);
    const auto rows = c.plate("rows", 12, {.subsample_size = y.size(0)});
    c.observe("y", dist::Normal(mu, 1.0), y);
  };
  // So small a step shows the gradient, and yet leaves the next one as it was.
  constexpr double rate = 0x1p-30;
  for (const bool compiles : {false, true}) {
    Fitter svi(mean, no_guide, lg::optim::SGD({.learning_rate = rate}), {.compile = compiles});
    BOOST_CHECK_CLOSE_FRACTION(svi.step(rng, lg::arange(1, 5)), 42.527262398456073, 1e-14);
    CHECK_VALUES((0.5 - svi.param("mu")) / rate, {-24});
    BOOST_CHECK_CLOSE_FRACTION(svi.step(rng, lg::arange(1, 4)), 28.527262398456073 - 18 * 24 * rate,
                               1e-14);
    CHECK_VALUES((0.5 - svi.param("mu")) / rate, {-24 - 18}, 1e-8);
  }
}

BOOST_AUTO_TEST_CASE(it_recovers_conjugate_posteriors) {
  const auto coin = [](Context& c, In flips) {
    const Tensor p = c.sample("p", dist::Beta(2.0, 2.0));
    const Tensor rate = c.sample("rate", dist::Gamma(3.0, 1.0));
    const auto rows = c.plate("rows", flips.size(0));
    c.observe("flips", dist::Bernoulli(p), flips);
    c.observe("counts", dist::Poisson(rate), 2 * flips);
  };
  const auto family = [](Context& c, In /*flips*/) {
    const Tensor w = c.param("w", lg::full(4, 5.0), sets::positive);
    c.sample("p", dist::Beta(w[0], w[1]));
    c.sample("rate", dist::Gamma(w[2], w[3]));
  };
  Fitter svi(coin, family, lg::optim::ClippedAdam({.learning_rate = 0.1, .lrd = 0.995}),
             {.compile = true, .num_particles = 50, .vectorize_particles = true});
  const Tensor flips = lg::tensor({1.0, 1.0, 0.0, 1.0, 1.0, 0.0});
  svi.run(rng, 800, flips);
  CHECK_VALUES(svi.param("w"), {6, 4, 11, 7}, 0.05);
  const lg::infer::Samples draws = svi.predict(rng, 300, flips);
  BOOST_CHECK_EQUAL(draws.at("flips").shape(), (Shape{300, 6}));
  CHECK_VALUES(lg::mean(draws.at("counts")), {11.0 / 7}, 0.1);
}

BOOST_AUTO_TEST_CASE(at_the_posterior_every_particle_gives_the_evidence) {
  const auto exact = [](Context& c, In x) {
    const auto rows = c.plate("data", x.size(0));
    c.sample("z", dist::Normal(x * 25 / 26, std::sqrt(25.0 / 26)).to_event(1));
  };
  const Tensor x = lg::randn(rng, {3, 2});
  for (const bool vectorizes : {false, true}) {
    Fitter svi(model, exact, lg::optim::Adam(),
               {.num_particles = 7, .vectorize_particles = vectorizes});
    CHECK_VALUES(dist::Normal(0.0, std::sqrt(26.0)).log_prob_sum(x), {-svi.step(rng, x)});
  }
}

BOOST_AUTO_TEST_CASE(automatic_guides_fit_a_correlated_posterior) {
  // The precision of (a, log b) is [[2, 1], [1, 2]], and the mean is (1, 1).
  const Program sum = [](Context& c, In y) {
    const Tensor a = c.sample("a", dist::Normal(0.0, 1.0));
    const Tensor b = c.sample("b", dist::LogNormal(0.0, 1.0));
    c.observe("y", dist::Normal(a + lg::log(b), 1.0), y);
  };
  const lg::optim::ClippedAdam adam({.learning_rate = 0.1, .lrd = 0.99});
  const lg::infer::SVIOptions options{
      .compile = true, .num_particles = 200, .vectorize_particles = true};
  const Tensor y = lg::scalar(3.0);
  Fitter diagonal(sum, lg::infer::AutoNormal(sum), adam, options);
  Fitter full(sum, lg::infer::AutoMultivariateNormal(sum), adam, options);
  for (Fitter* svi : {&diagonal, &full}) {
    svi->run(rng, 500, y);
    CHECK_VALUES(lg::stack({svi->param("a.loc"), svi->param("b.loc"), svi->param("b.scale")}),
                 {1, 1, std::sqrt(0.5)}, 0.03);
  }
  CHECK_VALUES(diagonal.param("a.scale"), {std::sqrt(0.5)}, 0.03);
  CHECK_VALUES(full.param("a.scale"), {std::sqrt(2.0 / 3)}, 0.03);
  CHECK_VALUES(full.param("b.coupling"), {-std::sqrt(1.0 / 3), 0}, 0.03);
  CHECK_VALUES(dist::Normal(0.0, std::sqrt(3.0)).log_prob(y), {-full.evaluate_loss(rng, y)}, 0.003);
}

BOOST_AUTO_TEST_CASE(an_automatic_guide_follows_a_subsample) {
  const Program local = [](Context& c, In y) {
    c.sample("weights", dist::Dirichlet(lg::full(3, 9.0)));
    const auto rows = c.plate("rows", y.size(0), {.subsample_size = 3});
    const Tensor z = c.sample("z", dist::Normal(0.0, 1.0).expand(2).to_event(1));
    c.observe("y", dist::Normal(z, 1.0).to_event(1), rows.subsample(y));
  };
  const Tensor y = 10 + lg::reshape(lg::arange(10), {5, 2});
  Fitter svi(local, lg::infer::AutoNormal(local, {.init_values = {{"z", lg::scalar(7.0)}}}),
             lg::optim::ClippedAdam({.learning_rate = 0.2, .lrd = 0.993}),
             {.compile = true, .num_particles = 30, .vectorize_particles = true});
  svi.run(rng, 600, y);
  CHECK_AGREES(svi.param("z.loc"), y / 2, 0.01);
  BOOST_CHECK_EQUAL(svi.param("weights.loc").shape(), Shape(2));

  CHECK_THROWS(
      ModelError, "site 'z': AutoMultivariateNormal cannot subsample it",
      Fitter(local, lg::infer::AutoMultivariateNormal(local), lg::optim::SGD()).step(rng, y));
  const Program blind = [](Context& c, In /*y*/) {
    const auto rows = c.plate("rows", 5, {.subsample_size = 3});
    c.sample("z", dist::Normal(0.0, 1.0));
  };
  CHECK_THROWS(ModelError, "site 'z': an automatic guide has parameters for each member",
               Fitter(blind, lg::infer::AutoNormal(blind), lg::optim::SGD()).step(rng, y));
}

BOOST_AUTO_TEST_CASE(the_score_function_gradient_matches_enumeration) {
  // A global switch g, and a local one for each of three rows, of which two are subsampled.
  const Tensor y = lg::tensor({1.5, -0.5, 2.5});
  const Tensor weights = lg::tensor({1.0, 2.0, 0.5});
  const Tensor counted = lg::tensor({true, false, true});
  const Tensor start = lg::tensor({0.3, -0.4, 0.8, 0.1});
  const auto local_guide = [](In logits, In g) {
    return dist::Bernoulli::from_logits(lg::slice(logits, 0, 1, 4) + g);
  };
  for (const bool masks_data : {false, true}) {
    const Tensor seen = counted || lg::scalar(!masks_data, {.dtype = lg::boolean});
    const auto of_model = [&](Context& c, In data) {
      const Tensor g = c.sample("g", dist::Bernoulli(0.4));
      const auto rows = c.plate("rows", 6, {.subsample_size = 3});
      const auto scale = c.scale(weights);
      const Tensor z = c.sample("z", dist::Bernoulli(0.3).mask(counted));
      c.observe("y", dist::Normal(2 * z - g, 1.0).mask(seen), data);
    };
    const auto of_guide = [&](Context& c, In /*data*/) {
      const Tensor logits = c.param("logits", start);
      const Tensor g = c.sample("g", dist::Bernoulli::from_logits(logits[0]));
      const auto rows = c.plate("rows", 6, {.subsample_size = 3});
      const auto scale = c.scale(weights);
      const auto mask = c.mask(counted);
      c.sample("z", local_guide(logits, g));
    };
    const auto exact_loss = [&](In logits) {
      const Tensor g = lg::reshape(lg::arange(2), {2, 1, 1});
      const Tensor z = lg::reshape(lg::arange(2), {2, 1});
      const Tensor log_g = dist::Bernoulli::from_logits(logits[0]).log_prob(g);
      const Tensor log_z = local_guide(logits, g).log_prob(z);
      const Tensor local = lg::where(counted, log_z - dist::Bernoulli(0.3).log_prob(z), 0) -
                           lg::where(seen, dist::Normal(2 * z - g, 1.0).log_prob(y), 0);
      return lg::sum(lg::exp(log_g) * (log_g - dist::Bernoulli(0.4).log_prob(g))) +
             lg::sum(lg::exp(log_g + log_z) * 2 * weights * local);
    };
    check_unbiased(of_model, of_guide, y, lg::grad(exact_loss)(start));
  }
}

BOOST_AUTO_TEST_CASE(a_draw_that_feeds_a_global_one_answers_for_every_row) {
  const auto of_model = [](Context& c, In y) {
    const Tensor g = c.sample("g", dist::Normal(0.0, 1.0));
    const auto rows = c.plate("rows", 4);
    c.sample("z", dist::Bernoulli(0.5));
    c.observe("y", dist::Normal(g, 1.0), y);
  };
  const auto of_guide = [](Context& c, In /*y*/) {
    const Tensor z = [&] {
      const auto rows = c.plate("rows", 4);
      return c.sample("z", dist::Bernoulli::from_logits(c.param("logits", 0.0)));
    }();
    c.sample("g", dist::Normal(lg::mean(z, -1, {.keepdim = true}), 1.0));
  };
  // The loss depends on p through (5 E[g^2] - 24 E[g]) / 2, and at 1/2 the variance of g is flat.
  check_unbiased(of_model, of_guide, lg::full(4, 3.0), lg::scalar((2.5 - 12) / 4));
}

BOOST_AUTO_TEST_CASE(a_point_guide_finds_the_mode_and_predicts_without_data) {
  const Program rate = [](Context& c, In y) {
    const Tensor r = c.sample("r", dist::Gamma(3.0, 1.0));
    c.observe("y", dist::Poisson(r), y);
  };
  Fitter svi(rate, lg::infer::AutoDelta(rate), lg::optim::SGD({.learning_rate = 0.1}),
             {.num_particles = 4, .vectorize_particles = true});
  svi.run(rng, 60, lg::tensor({4.0}));
  CHECK_VALUES(svi.predict(rng, 1, Tensor()).at("r"), {3}, 1e-9);
  // Data with another axis must not be taken for the particles.
  const Tensor grid = lg::ones({4, 3});
  CHECK_VALUES(dist::Gamma(3.0, 1.0).log_prob(3.0) + dist::Poisson(3.0).log_prob_sum(grid),
               {-svi.evaluate_loss(rng, grid)}, 1e-9);
}

BOOST_AUTO_TEST_CASE(no_step_leaves_a_parameter_that_is_not_finite) {
  const auto step = [&](const Program& of, const lg::optim::Optimizer& optimizer) {
    Fitter(of, no_guide, optimizer).step(rng, lg::scalar(1000.0));
  };
  CHECK_THROWS(
      DomainError, "site 's': its update overflows",
      step([](Context& c,
              In y) { c.observe("y", dist::Normal(0.0, c.param("s", 1.0, sets::positive)), y); },
           lg::optim::SGD()));
  CHECK_THROWS(DomainError, "site 'w': its gradient must be finite",
               step([](Context& c, In) { c.factor("f", lg::sqrt(c.param("w", 0.0))); },
                    lg::optim::ClippedAdam()));
}

BOOST_AUTO_TEST_CASE(a_masked_discrete_draw_may_have_invalid_parameters) {
  const auto switches = [](bool is_guide) {
    return [is_guide](Context& c, In x) {
      const auto rows = c.plate("rows", x.size(0));
      const auto present = c.mask(!lg::isnan(x));
      const Tensor logits = is_guide ? c.param("w", lg::ones(3)) * x : lg::zeros(3);
      const Tensor z = c.sample("z", dist::Bernoulli::from_logits(logits));
      if (!is_guide) c.observe("x", dist::Normal(z, 1.0), x);
    };
  };
  const Tensor x = lg::tensor({1.0, not_a_number, -2.0});
  std::array<Tensor, 2> found;
  for (const bool compiles : {false, true}) {
    lg::Generator same(1);
    Fitter svi(switches(false), switches(true), lg::optim::SGD({.learning_rate = 0.1}),
               {.compile = compiles, .num_particles = 2});
    svi.run(same, 5, x);
    found.at(compiles) = svi.param("w");
  }
  CHECK_AGREES(found[1], found[0]);
  CHECK_VALUES((found[0] == 1).to(lg::f64), {0, 1, 0});
}

BOOST_AUTO_TEST_CASE(a_failed_step_names_its_site_and_changes_nothing) {
  // The number of rows chooses the fault.
  const auto faulty = [](Context& c, In x) {
    const Tensor w = c.param("w", 1.0);
    c.observe("y", dist::Normal(w, x[0]), 3.0);
    c.factor("wall", lg::log(x[1]));
    c.factor("cusp", lg::sqrt(w - lg::detach(w) + x[2]));
    if (x.size(0) > 3) c.param("late", 1.0);
    if (x.size(0) == 4) c.observe("y", dist::Normal(w, 1.0), 3.0);
    if (x.size(0) == 5) c.sample("unguided", dist::Normal(w, 1.0));
  };
  const auto noise = [](Context& c, In /*x*/) { c.sample("extra", dist::Normal(0.0, 1.0)); };
  for (const bool compiles : {false, true}) {
    Fitter svi(faulty, noise, lg::optim::Adam(), {.compile = compiles});
    svi.step(rng, lg::ones(3));
    const double before = svi.param("w").item();
    const std::uint64_t calls = rng.calls();
    const auto step = [&](const std::vector<double>& x) { return svi.step(rng, lg::tensor(x)); };
    CHECK_THROWS(DomainError, "site 'y': Normal: scale must be positive", step({-1, 1, 1}));
    CHECK_THROWS(DomainError, "site 'wall': the loss must be finite", step({1, 0, 1}));
    CHECK_THROWS(DomainError, "site 'wall'", step({1, -1, 1}));
    CHECK_THROWS(DomainError, "site 'w': its gradient must be finite", step({1, 1, 0}));
    CHECK_THROWS(ModelError, "site 'y': a name must appear only once", step({1, 1, 1, 1}));
    CHECK_THROWS(ModelError, "site 'unguided': it is latent", step({1, 1, 1, 1, 1}));
    BOOST_CHECK(svi.param("w").item() == before && svi.params().size() == 1 && svi.steps() == 1 &&
                rng.calls() == calls);
    step({1, 1, 1, 1, 1, 1, 1});
    step({1, 1, 1});
    CHECK_VALUES(svi.param("w") - svi.param("late"), {3e-3}, 1e-3);
  }
}

BOOST_AUTO_TEST_CASE(a_guide_must_fit_its_model) {
  const Tensor x = lg::ones({3, 2});
  const auto step_with = [&](const Program& other) {
    Fitter(model, other, lg::optim::SGD()).step(rng, x);
  };
  const dist::Normal standard(0.0, 1.0);
  CHECK_THROWS(ShapeError, "site 'z': the model draws shape [3, 2], but the guide's value has [2]",
               step_with([&](Context& c, In) { c.sample("z", standard.expand(2)); }));
  CHECK_THROWS(ModelError, "site 'obs': it is not latent", step_with([&](Context& c, In a) {
                 guide(c, a);
                 c.sample("obs", standard);
               }));
  const Program own_rows = [](Context& c, In) {
    static_cast<void>(
        c.plate("rows", 1000, {.subsample = (1000 * lg::rand(c.generator(), 3)).to(lg::i64)}));
  };
  CHECK_THROWS(
      DomainError, "plate 'rows': subsample: each index must be what this plate had before",
      Fitter(own_rows, lg::infer::AutoDiagonalNormal(own_rows), lg::optim::SGD()).step(rng, x));
  CHECK_THROWS(ShapeError, "plate 'data': it had 4 of 4",
               step_with([](Context& c, In) { static_cast<void>(c.plate("data", 4)); }));
  CHECK_THROWS(DomainError, "site 'p': param: the start, which must not lie on a bound",
               step_with([](Context& c, In) { c.param("p", 1.0, sets::unit_interval); }));
  CHECK_THROWS(ShapeError, "site 'offset': param: it has shape []", step_with([](Context& c, In a) {
                 guide(c, a);
                 c.param("offset", a);
               }));
}

BOOST_AUTO_TEST_CASE(a_run_reports_and_can_be_stopped) {
  std::atomic<bool> cancel = false;
  std::vector<double> seen;
  const auto watch = [&](const lg::infer::Progress& progress) {
    seen.push_back(progress.loss.value());
    cancel = progress.total == 20 && progress.done == 2;
    return progress.done < 3;
  };
  Fitter svi(model, guide, lg::optim::Adam(), {.monitor = {.callback = watch, .cancel = &cancel}});
  const Tensor x = lg::ones({4, 2});
  BOOST_CHECK(svi.run(rng, 10, x) == seen && seen.size() == 3);
  std::vector<std::int64_t> asked;
  svi.run_batches(rng, 20, [&](std::int64_t step) {
    return lg::ones({asked.emplace_back(step), 2});
  });
  BOOST_CHECK((asked == std::vector<std::int64_t>{3, 4}));
}

BOOST_AUTO_TEST_SUITE_END()
