// Gradients through odeint. peers/stan_ode_peer.cpp has the same workloads.
#include <cmath>
#include <cstddef>
#include <numeric>
#include <vector>

#include <benchmark/benchmark.h>
#include <leangrad/leangrad.hpp>

#include "peers/lotka_volterra.h"

namespace {

namespace lg = leangrad;
namespace lv = lotka_volterra;
using lg::OdeSensitivity;
using lg::Tensor;
using lv::Vector;

const auto predation = [](double /*t*/, const auto& y, const auto& p) {
  return std::vector{lv::prey_rate(y, p), lv::predator_rate(y, p)};
};

// `call(slopes)` gives the value.
template <class Call>
void measure(benchmark::State& state, Call call) {
  lg::set_num_threads(1);
  Vector slopes;
  lg::reset_peak_memory();
  state.counters["value"] = call(slopes);
  state.counters["peak_bytes"] = static_cast<double>(lg::memory_stats().peak_bytes);
  state.counters["gradient_sum"] = std::accumulate(slopes.begin(), slopes.end(), 0.0);
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(call(slopes));
}

void posterior_gradient(benchmark::State& state, int times, double tolerance) {
  const lv::Posterior posterior(times);
  const auto solve = [&](const auto& y0, const auto& p) {
    return lg::odeint(predation, y0, posterior.times, p, {.rtol = tolerance, .atol = tolerance});
  };
  measure(state, [&, x = lv::start()](Vector& slopes) {
    return lg::gradient([&](const auto& at) { return posterior.log_density(at, solve); }, x,
                        slopes);
  });
}

void by_times(benchmark::State& state) {
  posterior_gradient(state, static_cast<int>(state.range(0)), 1e-6);
}

void by_digits(benchmark::State& state) {
  posterior_gradient(state, 20, std::pow(10.0, -static_cast<double>(state.range(0))));
}

// The same density in tensors, as NUTS runs a model.
void compiled(benchmark::State& state) {
  const lv::Posterior posterior(static_cast<int>(state.range(0)));
  const Tensor log_counts = lg::tensor(posterior.log_counts, {posterior.times.size(), 2});
  const auto log_density = [&](const Tensor& x) {
    const Tensor log_p = lg::slice(x, 0, 0, 4);
    const Tensor log_y0 = lg::slice(x, 0, 4, 6);
    const Tensor log_noise = lg::slice(x, 0, 6, 8);
    const Tensor p = lg::exp(log_p);
    const Tensor path =
        lg::odeint(predation, lg::exp(log_y0), posterior.times, p, {.rtol = 1e-6, .atol = 1e-6});
    const auto half_squares = [](const Tensor& z) { return 0.5 * lg::sum(lg::square(z)); };
    return lg::sum(log_p) -
           half_squares((p - lg::tensor({1.0, 0.05, 1.0, 0.05})) /
                        lg::tensor({0.5, 0.05, 0.5, 0.05})) -
           half_squares(log_y0 - std::log(10.0)) - half_squares(log_noise + 1.0) -
           half_squares((lg::log(path) - log_counts) * lg::exp(-log_noise)) -
           static_cast<double>(posterior.times.size()) * lg::sum(log_noise);
  };
  const auto both = lg::compile(lg::value_and_grad(log_density));
  measure(state, [&, x = lg::tensor(lv::start())](Vector& slopes) {
    const auto [value, gradients] = both(x);
    slopes = gradients[0].template to_vector<double>();
    return value.template item<double>();
  });
}

void ring(benchmark::State& state, OdeSensitivity sensitivity) {
  const lv::Ring model(static_cast<int>(state.range(0)));
  const auto rhs = [](double /*t*/, const auto& y, const auto& p) {
    auto dy = y;
    lv::Ring::rates(y, p, dy);
    return dy;
  };
  const auto loss = [&](const std::vector<lg::Real>& p) {
    return lv::Ring::loss<lg::Real>(lg::odeint(
        rhs, model.y0, model.times, p, {.rtol = 1e-6, .atol = 1e-6, .sensitivity = sensitivity}));
  };
  measure(state, [&](Vector& slopes) { return lg::gradient(loss, model.growth, slopes); });
}

void ring_automatic(benchmark::State& state) { ring(state, OdeSensitivity::automatic); }
void ring_forward(benchmark::State& state) { ring(state, OdeSensitivity::forward); }
void ring_adjoint(benchmark::State& state) { ring(state, OdeSensitivity::adjoint); }

BENCHMARK(by_times)->Name("lotka_volterra")->Arg(5)->Arg(20)->Arg(200)->Arg(2000);
BENCHMARK(by_digits)->Name("lotka_volterra_digits")->Arg(4)->Arg(8)->Arg(10);
BENCHMARK(compiled)->Name("lotka_volterra_compiled")->Arg(20);
BENCHMARK(ring_automatic)->Name("ring")->RangeMultiplier(2)->Range(4, 64);
BENCHMARK(ring_forward)->RangeMultiplier(2)->Range(4, 64);
BENCHMARK(ring_adjoint)->RangeMultiplier(2)->Range(4, 64);

}  // namespace
