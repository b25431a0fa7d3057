// Times a value and its gradient, and reports the bytes that they take.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include <benchmark/benchmark.h>
#include <leangrad/leangrad.hpp>

namespace lg = leangrad;

/// LEANGRAD_BENCHMARK_ON_GPU moves every workload to the first GPU.
inline const bool is_on_gpu = std::getenv("LEANGRAD_BENCHMARK_ON_GPU") != nullptr;
inline const lg::DeviceScope benchmark_scope(is_on_gpu ? lg::cuda(0) : lg::cpu());

/// One, unless LEANGRAD_BENCHMARK_THREADS says otherwise.
inline int benchmark_threads() {
  const char* given = std::getenv("LEANGRAD_BENCHMARK_THREADS");
  return given != nullptr ? std::atoi(given) : 1;
}

/// A tensor whose element i, in row-major order, is `element(i)`.
template <class F>
lg::Tensor tabulate(const lg::Shape& shape, F element) {
  std::vector<double> values = lg::zeros(shape, {.device = lg::cpu()}).to_vector();
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = element(static_cast<double>(i));
  return lg::tensor(values, shape);
}

/// Times `work` until its device is idle, and reports its peak above the inputs, and the bytes of
/// its tape.
template <class Work>
void time_and_count(benchmark::State& state, Work work, const lg::MemoryReport& tape) {
  lg::set_num_threads(benchmark_threads());
  work();
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(work());
    if (is_on_gpu) lg::synchronize(lg::default_device());
  }

  const std::size_t inputs = lg::memory_stats().live_bytes;
  lg::reset_peak_memory();
  work();
  state.counters["closure_bytes"] = static_cast<double>(tape.closure_bytes);
  state.counters["saved_bytes"] = static_cast<double>(tape.saved_bytes);
  state.counters["peak_bytes"] = static_cast<double>(lg::memory_stats().peak_bytes - inputs);
}

/// The comparison with the peers checks these before it trusts a time.
inline void report_answer(benchmark::State& state, const lg::ValueAndGrad& answer) {
  double gradient_sum = 0;
  for (const lg::Tensor& gradient : answer.grads) gradient_sum += lg::sum(gradient).item();
  state.counters["value"] = answer.value.item();
  state.counters["gradient_sum"] = gradient_sum;
}

/// Measures `f(parameters...)` with its gradients.
template <class F, class... Parameters>
void measure(benchmark::State& state, F f, const Parameters&... parameters) {
  const auto value_and_grad = lg::value_and_grad(f);
  const lg::MemoryReport tape = lg::vjp(f, parameters...).pullback.memory();
  time_and_count(
      state, [&] { return value_and_grad(parameters...); }, tape);
  report_answer(state, value_and_grad(parameters...));
}
