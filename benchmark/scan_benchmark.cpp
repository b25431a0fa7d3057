// A recurrence of 10,000 steps on 10,000 elements, with every step on the tape and within 16 MB.
#include <cmath>

#include "measure.hpp"

namespace {

using lg::Tensor;

constexpr std::int64_t steps = 10'000;
constexpr double step_size = 1e-4;

// Its backward pass needs one copy of the state.
Tensor step(const Tensor& x, std::int64_t /*i*/, double rate) { return x + rate * lg::sin(x); }

template <class Loop>
void measure_loop(benchmark::State& state, Loop loop) {
  measure(state, loop, tabulate(10'000, [](double i) { return std::sin(i); }));
}

void all_kept(benchmark::State& state) {
  measure_loop(state, [](Tensor x) {
    for (std::int64_t i = 0; i < steps; ++i) x = step(x, i, step_size);
    return lg::sum(x);
  });
}

void within_16_mb(benchmark::State& state) {
  measure_loop(state, [](const Tensor& x) {
    return lg::sum(lg::scan(step, x, steps, {.budget_bytes = 16'000'000}, step_size));
  });
}

BENCHMARK(all_kept)->Unit(benchmark::kMillisecond);
BENCHMARK(within_16_mb)->Unit(benchmark::kMillisecond);

}  // namespace
