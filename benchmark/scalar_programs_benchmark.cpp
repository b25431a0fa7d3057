// Whole scalar programs, recording included. scripts/bench also builds this against the last
// release.
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include <benchmark/benchmark.h>
#include <leangrad/leangrad.hpp>

#include "peers/scalar_programs.h"

namespace {

namespace lg = leangrad;
using namespace scalar_programs;

double total(const Vector& slopes) { return std::accumulate(slopes.begin(), slopes.end(), 0.0); }

double total(const std::vector<Vector>& rows) {
  double sum = 0;
  for (const Vector& row : rows) sum += total(row);
  return sum;
}

// `call(slopes)` gives the value.
template <class Slopes, class Call>
void measure(benchmark::State& state, Call call) {
  lg::set_num_threads(1);
  Slopes slopes;
  lg::reset_peak_memory();
  state.counters["value"] = call(slopes);
  state.counters["peak_bytes"] = static_cast<double>(lg::memory_stats().peak_bytes);
  state.counters["gradient_sum"] = total(slopes);
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(call(slopes));
}

template <class F>
void measure_gradient(benchmark::State& state, const F& f, const Vector& x) {
  measure<Vector>(state, [&](Vector& slopes) { return lg::gradient(f, x, slopes); });
}

void burgers(benchmark::State& state) { measure_gradient(state, Burgers(), Burgers::start()); }
void libor(benchmark::State& state) { measure_gradient(state, Libor(), Libor::start()); }
void cells(benchmark::State& state) { measure_gradient(state, Cells(), Cells::start()); }

void clusters(benchmark::State& state) {
  measure<Vector>(state, [f = Clusters(), x = Clusters::start()](Vector& product) {
    return lg::hvp(f, x, x, product);
  });
}

void skin(benchmark::State& state) {
  measure<std::vector<Vector>>(state, [f = Skin(), x = Skin::start()](std::vector<Vector>& rows) {
    return lg::jacobian(f, x, rows)[0];
  });
}

BENCHMARK(burgers);
BENCHMARK(libor);
BENCHMARK(cells);
BENCHMARK(clusters);
BENCHMARK(skin);

#if __has_include(<leangrad/scalar/forward_mode.hpp>)

constexpr int long_steps = 10'000;

void skin_forward(benchmark::State& state) {
  measure<std::vector<Vector>>(state, [f = Skin(), x = Skin::start()](std::vector<Vector>& rows) {
    return lg::forward_jacobian(f, x, rows)[0];
  });
}

void burgers_long(benchmark::State& state) {
  measure_gradient(state, Burgers{long_steps}, Burgers::start());
}

void burgers_scan(benchmark::State& state) {
  const auto step = [](const auto& u, std::int64_t /*i*/, const auto& viscosity) {
    auto next = u;
    for (std::size_t i = 1; i + 1 < u.size(); ++i) {
      next[i] = u[i] + viscosity[i] * (u[i + 1] - 2.0 * u[i] + u[i - 1]) -
                0.05 * u[i] * (u[i + 1] - u[i - 1]);
    }
    return next;
  };
  const auto f = [&](const std::vector<lg::Real>& viscosity) {
    const std::size_t n = viscosity.size();
    Vector start(n);
    for (std::size_t i = 0; i < n; ++i) start[i] = 0.5 + 0.3 * std::sin(6.283 * i / n);
    lg::Real energy = 0;
    for (const lg::Real& speed :
         lg::scan(step, start, long_steps, {.budget_bytes = 10'000'000}, viscosity)) {
      energy += speed * speed;
    }
    return energy;
  };
  measure_gradient(state, f, Burgers::start());
}

BENCHMARK(skin_forward);
BENCHMARK(burgers_long);
BENCHMARK(burgers_scan);

#endif

}  // namespace
