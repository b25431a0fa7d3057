// Times a value and its gradient, and reports the bytes that they take.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include <benchmark/benchmark.h>
#include <leangrad/leangrad.hpp>

namespace lg = leangrad;

/// A tensor whose element i, in row-major order, is `element(i)`.
template <class F>
lg::Tensor tabulate(const lg::Shape& shape, F element) {
  std::vector<double> values = lg::zeros(shape).to_vector();
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = element(static_cast<double>(i));
  return lg::tensor(values, shape);
}

/// Measures `f(parameters...)` with its gradients. The peak is counted above the inputs.
template <class F, class... Parameters>
void measure(benchmark::State& state, F f, const Parameters&... parameters) {
  lg::set_num_threads(1);
  const auto value_and_grad = lg::value_and_grad(f);
  for ([[maybe_unused]] auto iteration : state)
    benchmark::DoNotOptimize(value_and_grad(parameters...));

  const lg::MemoryReport report = lg::vjp(f, parameters...).pullback.memory();
  const std::size_t inputs = lg::memory_stats().live_bytes;
  lg::reset_peak_memory();
  const auto [value, gradients] = value_and_grad(parameters...);
  state.counters["closure_bytes"] = static_cast<double>(report.closure_bytes);
  state.counters["saved_bytes"] = static_cast<double>(report.saved_bytes);
  state.counters["peak_bytes"] = static_cast<double>(lg::memory_stats().peak_bytes - inputs);

  // The comparison with the peers checks these before it trusts a time.
  double gradient_sum = 0;
  for (const lg::Tensor& gradient : gradients) gradient_sum += lg::sum(gradient).item();
  state.counters["value"] = value.item();
  state.counters["gradient_sum"] = gradient_sum;
}
