#include <sstream>

#include "support.hpp"

namespace {

using lg::infer::Context;
using lg::infer::Draws;
using lg::infer::NUTS;
using In = const Tensor&;

// The mean and the variance must be within four Monte Carlo errors.
void check_moments(In x, double mean, double variance) {
  const lg::infer::Summary table =
      lg::infer::summary({{"gap", x - mean}, {"square", lg::square(x - mean) - variance}});
  for (const auto& row : table.rows) {
    BOOST_CHECK_MESSAGE(std::abs(row.mean) < 4 * row.mcse_mean && row.ess_bulk > 100,
                        "for the mean " << mean << ":\n"
                                        << table);
  }
}

Tensor bell(In x) { return -0.5 * lg::sum(x * x); }

}  // namespace

BOOST_FIXTURE_TEST_SUITE(infer_nuts, Fixture)

BOOST_AUTO_TEST_CASE(it_samples_a_model_with_constraints) {
  const auto model = [](Context& c, In counts) {
    const Tensor p = c.sample("p", dist::Dirichlet(lg::ones(3)));
    c.deterministic("rest", 1 - p[0]);
    c.observe("counts", dist::Multinomial(lg::sum(counts), p), counts);
  };
  const Tensor counts = lg::tensor({4.0, 0.0, 3.0});
  const Draws draws =
      NUTS({.num_samples = 500, .warmup_steps = 200, .num_chains = 2}).run(rng, model, counts);
  BOOST_CHECK_EQUAL(draws["p"].shape(), (Shape{2, 500, 3}));
  check_moments(draws["rest"], 0.5, 0.25 / 11);
  check_moments(lg::select(draws["p"], 2, 1), 0.1, 0.09 / 11);
  BOOST_CHECK_LT(draws.summary()["p[2]"].r_hat, 1.02);
  BOOST_CHECK_EQUAL(lg::infer::predict(rng, model, draws.merged(), counts).at("counts").shape(),
                    (Shape{1000, 3}));
}

BOOST_AUTO_TEST_CASE(the_mass_matrix_learns_scales_and_correlations) {
  // x0 has variance 10^4, and x1 = x0 / 100 + noise of variance 0.01.
  const auto ridge = [](const auto& x) {
    return -0.5 * (lg::square(x[0] / 100) + lg::square(10 * x[1] - x[0] / 10));
  };
  std::array<double, 2> steps{};
  for (const bool is_dense : {false, true}) {
    const Draws draws = NUTS({.num_samples = 1500, .num_chains = 2, .full_mass = is_dense})
                            .run_density(rng, ridge, std::vector{0.0, 0.0});
    check_moments(lg::select(draws["x"], 2, 0), 0, 1e4);
    check_moments(lg::select(draws["x"], 2, 1), 0, 1.01);
    CHECK_VALUES(lg::mean(draws.inverse_mass, 0),
                 is_dense ? std::vector{1e4, 100.0, 100.0, 1.01} : std::vector{1e4, 1.01}, 0.4);
    steps.at(is_dense) = lg::mean(draws.stats.at("n_leapfrog")).item();
    BOOST_CHECK_EQUAL(draws.divergences(), 0);
  }
  BOOST_CHECK_LT(3 * steps[1], steps[0]);
}

BOOST_AUTO_TEST_CASE(the_draws_do_not_depend_on_threads) {
  const auto with = [&](bool is_parallel) {
    lg::Generator same = rng;
    return NUTS({.num_samples = 20,
                 .warmup_steps = 30,
                 .num_chains = 3,
                 .parallel_chains = is_parallel})
        .run_density(same, bell, lg::ones({2, 2}))["x"];
  };
  const Tensor draws = with(true);
  CHECK_AGREES(draws, with(false), 0);
  BOOST_CHECK_EQUAL(draws.shape(), (Shape{3, 20, 2, 2}));
  BOOST_CHECK(lg::all(draws[0][19] != draws[1][19]).item<bool>());
}

BOOST_AUTO_TEST_CASE(an_invalid_proposal_is_rejected_and_counted) {
  // It reads a value, so it cannot be compiled either.
  const auto walled = [](In x) {
    if (x.item() > 1) lg::cholesky(-lg::eye(1));
    return dist::HalfNormal(1e4).log_prob(x);
  };
  const Draws draws = NUTS({.num_samples = 700,
                            .warmup_steps = 0,
                            .num_chains = 2,
                            .max_tree_depth = 2,
                            .step_size = 0.25})
                          .run_density(rng, walled, lg::scalar(0.5));
  check_moments(draws["x"], 0.5, 1.0 / 12);
  BOOST_REQUIRE_EQUAL(draws.rejections.size(), 2);
  BOOST_CHECK_EQUAL(draws.rejections.begin()->second + draws.rejections.rbegin()->second,
                    draws.divergences());
  std::ostringstream text;
  text << draws.summary();
  BOOST_CHECK_MESSAGE(text.str().find(" times: cholesky: A must be positive") != std::string::npos,
                      text.str());
}

BOOST_AUTO_TEST_CASE(the_draws_say_why_a_density_was_not_compiled) {
  const auto draws_of = [&](const std::function<Tensor(In)>& density, bool compiles = true) {
    return NUTS({.num_samples = 5, .warmup_steps = 5, .num_chains = 2, .compile = compiles})
        .run_density(rng, density, lg::scalar(0.5));
  };
  const auto reads = [](In x) { return x.item() > 100 ? -x : -x * x; };
  const auto refers = [](In x) {
    const std::vector half{0.5};
    return lg::apply_scalar<std::vector>([&](const auto& v) { return -half[0] * v[0] * v[0]; }, x);
  };
  BOOST_CHECK_EQUAL(draws_of([](In x) { return -x * x; }).why_not_compiled, "");
  BOOST_CHECK_EQUAL(draws_of(reads, false).why_not_compiled, "");
  if (!is_run_on_gpu())
    BOOST_CHECK(draws_of(refers).why_not_compiled.find("a local variable") != std::string::npos);
  std::ostringstream text;
  text << draws_of(reads).summary();
  BOOST_CHECK_MESSAGE(text.str().find("not compiled, and so slower: item") != std::string::npos,
                      text.str());
}

BOOST_AUTO_TEST_CASE(a_density_may_catch_its_own_errors) {
  const auto retries = [](In x) {
    try {
      lg::cholesky(x * lg::eye(1));
    } catch (const lg::LinalgError&) {
      return bell(-x);
    }
    return bell(x);
  };
  const Draws draws = NUTS({.num_samples = 500, .warmup_steps = 50, .num_chains = 1})
                          .run_density(rng, retries, lg::scalar(1));
  check_moments(draws["x"], 0, 1);
}

BOOST_AUTO_TEST_CASE(rejections_for_one_reason_run_the_model_once, CPU_ONLY) {
  int runs = 0;
  const auto model = [count = &runs](Context& c) {
    ++*count;
    c.observe("y", dist::Exponential(c.sample("rate", dist::Normal(0.0, 1.0))), 0.5);
  };
  const Draws draws =
      NUTS({.num_samples = 2000, .warmup_steps = 100, .num_chains = 1}).run(rng, model);
  BOOST_REQUIRE_EQUAL(draws.rejections.size(), 1);
  const auto& [reason, times] = *draws.rejections.begin();
  BOOST_TEST(reason.starts_with("site 'y': Exponential: rate must be positive"));
  BOOST_CHECK_GT(times, 50);
  BOOST_CHECK_LT(runs, 20);
}

BOOST_AUTO_TEST_CASE(each_site_of_a_loop_has_its_own_rejections, CPU_ONLY) {
  const auto model = [](Context& c) {
    const Tensor x = c.sample("x", dist::Normal(0.0, 1.0));
    for (int i = 0; i < 200; ++i) {
      const Tensor slope = lg::scalar(i == 50 ? 1 : i == 120 ? -1 : 0);
      c.observe("y" + std::to_string(i), dist::Exponential(1 + slope * x), 0.0);
    }
  };
  const Draws draws =
      NUTS({.num_samples = 300, .warmup_steps = 0, .num_chains = 1, .step_size = 0.9})
          .run(rng, model);
  BOOST_REQUIRE_EQUAL(draws.rejections.size(), 2);
  BOOST_TEST(draws.rejections.begin()->first.starts_with("site 'y120'"));
  BOOST_TEST(draws.rejections.rbegin()->first.starts_with("site 'y50'"));
}

// The second try fails with the same message as the first, but only below -1.
BOOST_AUTO_TEST_CASE(a_caught_error_is_not_taken_for_the_one_that_follows, CPU_ONLY) {
  const auto retries = [](In x) {
    try {
      lg::cholesky(x * lg::eye(1));
    } catch (const lg::LinalgError&) {
      lg::cholesky((x + 1) * lg::eye(1));
    }
    return -0.5 * x * x;
  };
  const Draws draws =
      NUTS({.num_samples = 2000, .warmup_steps = 0, .num_chains = 1, .step_size = 0.5})
          .run_density(rng, retries, lg::scalar(4));
  // For a standard Normal above -1, P(x < 0) = (1/2 - Phi(-1)) / Phi(1).
  BOOST_CHECK_SMALL(lg::mean(1.0 * (draws["x"] < 0)).item() - 0.4057, 0.08);
}

BOOST_AUTO_TEST_CASE(init_values_reach_a_model_that_is_invalid_near_the_origin) {
  const auto model = [](Context& c) {
    c.sample("b", dist::Uniform(50.0, c.sample("a", dist::Normal(100.0, 1.0))));
  };
  CHECK_THROWS(DomainError, "invalid wherever it was tried: site 'b'", NUTS().run(rng, model));
  const NUTS nuts({.num_samples = 500,
                   .warmup_steps = 100,
                   .num_chains = 1,
                   .init_values = {{"a", lg::scalar(90)}}});
  check_moments(nuts.run(rng, model)["a"], 100, 1);
}

BOOST_AUTO_TEST_CASE(a_stopped_run_keeps_its_draws) {
  const auto until = [&](std::int64_t last) {
    const auto watch = [last](const lg::infer::Progress& progress) { return progress.done < last; };
    return NUTS({.warmup_steps = 10, .parallel_chains = false, .monitor = {watch}})
        .run(rng, [](Context& c) { c.sample("z", dist::Normal(0.0, 1.0).expand(2)); });
  };
  const Draws some = until(62);
  BOOST_CHECK(some.is_cancelled);
  BOOST_CHECK_EQUAL(some["z"].shape(), (Shape{4, 5, 2}));
  BOOST_CHECK_EQUAL(until(42)["z"].shape(), (Shape{2, 1, 2}));
  const Draws none = until(3);
  BOOST_CHECK_EQUAL(none["z"].shape(), (Shape{4, 0, 2}));
  BOOST_CHECK(std::isnan(none.summary()["z[1]"].mean));
}

BOOST_AUTO_TEST_CASE(what_cannot_be_sampled_says_why) {
  const auto run = [&](const std::function<void(Context&)>& model) { NUTS().run(rng, model); };
  CHECK_THROWS(ModelError, "site 'k': a latent site must be continuous",
               run([](Context& c) { c.sample("k", dist::Poisson(1.0)); }));
  CHECK_THROWS(ModelError, "there is nothing to sample", run([](Context& /*c*/) {}));
  CHECK_THROWS(ModelError, "must not be random", run([](Context& c) { c.generator(); }));
  CHECK_THROWS(DomainError, "no valid start: site 'y': Poisson", run([](Context& c) {
                 c.observe("y", dist::Poisson(c.sample("rate", dist::Exponential(1.0))), -1.0);
               }));
  CHECK_THROWS(DomainError, "it is flat", run([](Context& c) {
                 c.sample("x", dist::ImproperUniform(dist::constraints::real));
               }));
  CHECK_THROWS(DomainError, "no start with a finite",
               NUTS().run_density(
                   rng, [](In x) { return lg::log(x); }, lg::scalar(-1.0)));
  CHECK_THROWS(DomainError, "target_accept_prob must be in (0, 1)",
               NUTS({.target_accept_prob = 1}));
  const auto fails = [](const auto& x) {
    return x[0] > 1 ? throw std::range_error("far") : -x[0] * x[0];
  };
  BOOST_CHECK_THROW(NUTS().run_density(rng, fails, std::array{0.0}), std::range_error);
  BOOST_CHECK_EQUAL(rng.calls(), 0);
}

// arviz_references.py prints the expected values, from ArviZ.
BOOST_AUTO_TEST_CASE(the_diagnostics_match_arviz) {
  const Tensor i = lg::reshape(lg::arange(3 * 101), {3, 101});
  const Tensor noise = lg::sin(i * i);
  const lg::infer::Summary table = lg::infer::summary({
      {"drifting", noise + i / 200},
      {"slow", lg::exp(lg::sin(i / 3) + noise)},
      {"tied", lg::floor(2 * noise + lg::cos(3 * i))},
  });
  const std::vector<std::vector<double>> expected = {
      {0.737950122669, 0.819052857221, -0.604762809522, 0.771653472057, 2.08643319505,
       0.224147283492, 11.6364191259, 121.387998856, 1.19761776384},
      {1.5747614727, 1.61179650804, 0.183959122449, 0.965900274362, 5.52571547243, 0.149121025849,
       91.7563782899, 188.180368691, 1.00045163921},
      {-0.541254125413, 1.51944823053, -3, -1, 2, 0.0828949460955, 357.023926253, 300,
       1.0127439029},
  };
  for (std::size_t k = 0; k < expected.size(); ++k) {
    const auto& [name, mean, sd, q5, median, q95, mcse, bulk, tail, r_hat] = table.rows.at(k);
    CHECK_VALUES(lg::tensor({mean, sd, q5, median, q95, mcse, bulk, tail, r_hat}), expected[k],
                 1e-9);
  }
}

BOOST_AUTO_TEST_SUITE_END()
