// Times a value and its gradient, and reports the bytes that they take.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include <benchmark/benchmark.h>
#include <leangrad/leangrad.hpp>
#include <leangrad/testing/benchmark.hpp>

namespace lg = leangrad;

/// LEANGRAD_BENCHMARK_ON_GPU moves every workload to the first GPU.
inline const bool is_on_gpu = std::getenv("LEANGRAD_BENCHMARK_ON_GPU") != nullptr;
inline const lg::DeviceScope benchmark_scope(is_on_gpu ? lg::cuda(0) : lg::cpu());

/// One, unless the environment variable says otherwise.
inline int multiple_from(const char* variable) {
  const char* given = std::getenv(variable);
  return given != nullptr ? std::atoi(given) : 1;
}

inline int benchmark_threads() { return multiple_from("LEANGRAD_BENCHMARK_THREADS"); }

/// A workload's usual size, times LEANGRAD_BENCHMARK_SCALE.
inline std::int64_t scaled(std::int64_t size) {
  return size * multiple_from("LEANGRAD_BENCHMARK_SCALE");
}

/// A figure from the kernel's account of this process.
inline double status_bytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  double kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == key) status >> kilobytes;
  }
  return kilobytes * 1024;
}

inline double resident_bytes() { return status_bytes("VmRSS:"); }

/// The most that the resident size has grown since this was made.
class ResidentPeak {
 public:
  ResidentPeak() {
    std::ofstream("/proc/self/clear_refs") << 5;  // Resets the peak resident size.
    start_ = resident_bytes();
  }
  double bytes() const { return status_bytes("VmHWM:") - start_; }

 private:
  double start_;
};

/// The peak of `work` above what is live. The resident size confirms the allocator's figure, since
/// it includes Eigen's temporaries.
template <class Work>
void count_peak(benchmark::State& state, const Work& work) {
  lg::set_num_threads(benchmark_threads());
  work();  // The pages of code that it first touches are not its memory.
  for ([[maybe_unused]] auto iteration : state) {
    lg::set_cache_limit(0);  // The peers return what they free too.
    lg::reset_peak_memory();
    const std::size_t inputs = lg::memory_stats().live_bytes;
    const ResidentPeak resident;
    [[maybe_unused]] const auto result = work();
    state.counters["resident_bytes"] = resident.bytes();
    state.counters["peak_bytes"] = static_cast<double>(lg::memory_stats().peak_bytes - inputs);
  }
  lg::reset_cache_limit();
}

/// A tensor whose element i, in row-major order, is `element(i)`.
template <class F>
lg::Tensor tabulate(const lg::Shape& shape, F element) {
  std::vector<double> values = lg::zeros(shape, {.device = lg::cpu()}).to_vector();
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = element(static_cast<double>(i));
  return lg::tensor(values, shape);
}

inline lg::Tensor sines(const lg::Shape& shape, double frequency, double size) {
  return tabulate(shape, [=](double i) { return size * std::sin(frequency * i); });
}

/// Symmetric and diagonally heavy, so it serves as a matrix and as each kind of factor.
inline lg::Tensor matrices(std::int64_t count, std::int64_t n) {
  const lg::Tensor rows = lg::arange(1, n + 1);
  const lg::Tensor members = lg::reshape(lg::arange(static_cast<double>(count)), {count, 1, 1, 1});
  return 2 * lg::eye(n) + lg::cos(lg::outer(rows, rows) + members) * (0.5 / std::sqrt(n));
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
  lg::set_num_threads(benchmark_threads());
  lg::testing::benchmark_gradient(state, f, parameters...);
  report_answer(state, lg::value_and_grad(f)(parameters...));
}
