#include <cmath>

#include "ode/equations.hpp"

namespace {

// y' = p y^2 from 1 gives 1 / (1 - p t), which blows up before t = 1 for any p above 1.
Tensor solved_blow_up(const Tensor& p) {
  const auto rhs = [](double /*t*/, const auto& y, const auto& k) { return k[0] * y[0] * y[0]; };
  return lg::odeint(rhs, 1, {0, 1}, p, {.rtol = 1e-5, .atol = 1e-5})[1][0];
}

// The reciprocal is 1 - p, so the posterior is normal, with a mean of 0.25 and a scale of 0.25. The
// solver cuts off the 0.13% above 1.
void blow_up_model(lg::infer::Context& c) {
  const double scale = std::sqrt(0.125);
  const Tensor p = c.sample("p", dist::Normal(0.0, scale));
  c.observe("y", dist::Normal(1 / solved_blow_up(p), scale), lg::scalar(0.5));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ode_inference, Fixture, CPU_ONLY)

BOOST_AUTO_TEST_CASE(nuts_rejects_a_solve_that_fails) {
  const lg::infer::NUTS nuts({.num_samples = 500, .warmup_steps = 150, .init_radius = 3});
  const lg::infer::Draws draws = nuts.run(rng, blow_up_model);
  BOOST_TEST(draws.why_not_compiled == "");
  BOOST_TEST_REQUIRE(!draws.rejections.empty());
  BOOST_TEST(draws.rejections.begin()->first.find("odeint: ") != std::string::npos);
  const Tensor p = draws["p"];
  CHECK_VALUES(lg::mean(p), {0.25}, 0.15);
  CHECK_VALUES(lg::sqrt(lg::mean(lg::square(p - 0.25))), {0.25}, 0.1);
}

BOOST_AUTO_TEST_CASE(compiled_svi_fits_a_rate) {
  const auto model = [](lg::infer::Context& c) {
    const Tensor p = c.param("p", lg::scalar(-1.0));
    c.observe("y", dist::Normal(solved_blow_up(p), 1.0), lg::scalar(0.8));
  };
  lg::infer::SVI svi(model, [](lg::infer::Context& /*c*/) {},
                     lg::optim::Adam({.learning_rate = 0.02}), {.compile = true});
  svi.run(rng, 300);
  CHECK_VALUES(svi.param("p"), {-0.25}, 1e-3);
}

BOOST_AUTO_TEST_SUITE_END()
