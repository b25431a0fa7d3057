/// @file
/// Times a gradient with Google Benchmark, and reports the memory that it takes.
///
/// The library does not link Google Benchmark: link your program to `benchmark::benchmark`.
/// @code
/// void chunked(benchmark::State& state) {
///   const auto f = [](const lg::Tensor& x) { return lg::sum(lg::exp(lg::chunk(x, 4)[1])); };
///   lg::testing::benchmark_gradient(state, f, lg::ones({1000, 500}));
/// }
/// BENCHMARK(chunked);
/// @endcode
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include <benchmark/benchmark.h>

#include "leangrad/autodiff/memory_report.hpp"
#include "leangrad/core/device.hpp"
#include "leangrad/core/memory.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/transforms/differentiation.hpp"

namespace leangrad {
namespace detail {

/// The host, the default device, and those of a tape and of some arguments.
template <class... Arguments>
std::vector<Device> devices_among(const MemoryReport& tape, const Arguments&... arguments) {
  std::vector<Device> devices = {cpu()};
  const auto add = [&](Device device) {
    if (std::find(devices.begin(), devices.end(), device) == devices.end())
      devices.push_back(device);
  };
  [[maybe_unused]] const auto add_those_of = [&]<class T>(const T& argument) {
    if constexpr (TensorArgument<T>) {
      for (const Tensor& x : tree_leaves(argument)) add(x.defined() ? x.device() : cpu());
    }
  };
  add(default_device());
  for (const DeviceUse& use : tape.devices) add(use.device);
  (add_those_of(arguments), ...);
  return devices;
}

/// Both passes. The tape at the end of the first goes to `report`, unless that is null.
template <class F, class... Arguments>
std::vector<Tensor> both_passes(MemoryReport* report, F& f, Arguments&... arguments) {
  Differentiation pass("benchmark_gradient", {});
  const std::vector<Tensor> results = outputs_of(pass.call(f, arguments...));
  if (report != nullptr) *report = pass.memory();
  Tensor loss;
  for (const Tensor& y : results) {
    const Tensor total = y.dim() == 0 ? y : sum(y);
    loss = loss.defined() ? loss + total : total;
  }
  return pass.gradient(loss);
}

}  // namespace detail

namespace testing {

/// Runs the loop of `state` on the value of `f(arguments...)` and its gradients, and sets four
/// counters.
///
/// `closure_bytes`, `saved_bytes` and `exclusive_bytes` are the tape's MemoryUse when `f` has
/// returned. `peak_bytes` is the most storage that both passes take, with the results but not the
/// arguments.
///
/// As in value_and_grad(), every floating-point tensor among the arguments is differentiated, so
/// let `f` capture its data. A result with several elements or tensors stands for their sum.
/// Each iteration waits for the devices of the arguments and of the tape, and their peaks are added
/// up. It resets their MemoryStats::peak_bytes.
template <class F, class... Arguments>
void benchmark_gradient(::benchmark::State& state, F&& f, Arguments&&... arguments) {
  // This call also makes the kernels, which the loop should not time.
  MemoryReport tape;
  detail::both_passes(&tape, f, arguments...);
  const std::vector<Device> devices = detail::devices_among(tape, arguments...);

  for (const Device device : devices) synchronize(device);
  for ([[maybe_unused]] auto iteration : state) {
    std::vector<Tensor> gradients = detail::both_passes(nullptr, f, arguments...);
    ::benchmark::DoNotOptimize(gradients);
    for (const Device device : devices) synchronize(device);
  }

  // The counters of several threads are added up, and so would their peaks be.
  if (state.thread_index() != 0) return;
  std::size_t live = 0;
  for (const Device device : devices) {
    reset_peak_memory(device);
    live += memory_stats(device).live_bytes;
  }
  detail::both_passes(nullptr, f, arguments...);
  std::size_t peak = 0;
  for (const Device device : devices) peak += memory_stats(device).peak_bytes;

  state.counters["closure_bytes"] = static_cast<double>(tape.closure_bytes);
  state.counters["saved_bytes"] = static_cast<double>(tape.saved_bytes);
  state.counters["exclusive_bytes"] = static_cast<double>(tape.exclusive_bytes);
  state.counters["peak_bytes"] = static_cast<double>(peak - std::min(live, peak));
}

}  // namespace testing
}  // namespace leangrad
