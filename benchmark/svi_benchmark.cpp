// The first compiled SVI step at a new batch size, and the resident size over a long fit.
// The guide is the exact posterior, so the loss and its gradient do not depend on the draws, and
// can be checked against NumPyro's.
#include <cmath>
#include <string>
#include <vector>

#include "measure.hpp"

namespace {

namespace dist = lg::distributions;
using lg::Tensor;
using lg::infer::Context;

Tensor prior_mean(Context& c, const Tensor& x) { return c.param("mean", lg::zeros(x.size(1))); }

void model(Context& c, const Tensor& x) {
  const Tensor mean = prior_mean(c, x);
  const auto rows = c.plate("rows", x.size(0));
  const auto kept = c.mask(lg::sum(x, -1) > 0);
  const Tensor z = c.sample("z", dist::Normal(mean, 5.0).to_event(1));
  c.observe("x", dist::Normal(z, 1.0).to_event(1), x);
}

void guide(Context& c, const Tensor& x) {
  const Tensor mean = prior_mean(c, x);
  const auto rows = c.plate("rows", x.size(0));
  const auto kept = c.mask(lg::sum(x, -1) > 0);
  c.sample("z", dist::Normal((mean + 25 * x) / 26, 5 / std::sqrt(26)).to_event(1));
}

auto new_fit(bool is_compiled) {
  lg::set_num_threads(1);
  return lg::infer::SVI(model, guide, lg::optim::Adam({.learning_rate = 0.01}),
                        {.compile = is_compiled});
}

Tensor batch(std::int64_t rows, std::int64_t columns) { return sines({rows, columns}, 0.37, 3); }

void svi_new_batch_size(benchmark::State& state) {
  static std::int64_t unseen_rows = 33;  // Kernels outlive a fit, so no repetition reuses a size.
  lg::Generator generator(1);
  const Tensor usual = batch(256, 200);
  const Tensor unseen = batch(unseen_rows++, 200);
  auto timed = new_fit(true);
  timed.run(generator, 2, usual);
  for ([[maybe_unused]] auto iteration : state) timed.step(generator, unseen);

  auto checked = new_fit(true);
  checked.run(generator, 2, usual);
  const Tensor last = batch(32, 200);
  state.counters["value"] = checked.step(generator, last);
  state.counters["gradient_sum"] =
      lg::sum(checked.loss_and_grads(generator, last).grads.at("mean")).item();
}

// The samples are after a hundredth of the steps, and after each tenth.
void long_fit(benchmark::State& state, bool is_compiled) {
  lg::Generator generator(1);
  const std::vector<Tensor> batches = lg::split(batch(100, 8), 32);
  auto svi = new_fit(is_compiled);
  const std::int64_t steps = state.max_iterations;
  for ([[maybe_unused]] auto iteration : state) {
    svi.step(generator, batches[svi.steps() % batches.size()]);
    if (svi.steps() == steps / 100 || svi.steps() % (steps / 10) == 0)
      state.counters["resident_at_" + std::to_string(svi.steps())] = resident_bytes();
  }
}

void svi_compiled(benchmark::State& state) { long_fit(state, true); }
void svi_eager(benchmark::State& state) { long_fit(state, false); }

BENCHMARK(svi_new_batch_size)->Iterations(1);
BENCHMARK(svi_compiled)->Iterations(1'000'000);
BENCHMARK(svi_eager)->Iterations(100'000);

}  // namespace
