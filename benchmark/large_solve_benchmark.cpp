// One 1000 x 1000 f32 matrix against a million right-hand sides, which take 4 GB.
// The resident size confirms the allocator's figure, since it includes every workspace.
#include "measure.hpp"

namespace {

using lg::Tensor;

// `work` must take no more than `arrays` tensors the size of `b`, and a little.
template <class Work>
void measure_beyond(benchmark::State& state, std::int64_t rows, int arrays, Work work) {
  lg::Generator generator(1, {.dtype = lg::f32});
  const Tensor a = lg::eye(1000, {.dtype = lg::f32}) + lg::randn(generator, {1000, 1000}) / 100;
  const Tensor b = lg::rand(generator, {rows, 1000, 1000, 1});
  lg::release_cached_memory();
  lg::reset_peak_memory();
  const auto live = static_cast<double>(lg::memory_stats().live_bytes);
  const ResidentPeak resident;

  Tensor x;
  for ([[maybe_unused]] auto iteration : state) x = work(a, b);
  const double allowed = arrays * static_cast<double>(b.storage_bytes());
  state.counters["peak_bytes_beyond"] =
      static_cast<double>(lg::memory_stats().peak_bytes) - live - allowed;
  state.counters["resident_bytes_beyond"] = resident.bytes() - allowed;
  state.counters["residual"] = lg::amax(lg::abs(lg::matmul(a, x[-1]) - b[-1])).item();
}

void solution(benchmark::State& state) {
  measure_beyond(state, 1000, 1, [](const Tensor& a, const Tensor& b) { return lg::solve(a, b); });
}

// Beyond X and the cotangent of B. B itself serves as the cotangent of X.
void gradient(benchmark::State& state) {
  measure_beyond(state, 100, 2, [](const Tensor& a, const Tensor& b) {
    const auto [x, pullback] =
        lg::vjp([](const Tensor& m, const Tensor& y) { return lg::solve(m, y); }, a, b);
    benchmark::DoNotOptimize(pullback(b));
    return x;
  });
}

BENCHMARK(solution)->Iterations(1)->Unit(benchmark::kSecond)->UseRealTime();
BENCHMARK(gradient)->Iterations(1)->Unit(benchmark::kSecond)->UseRealTime();

}  // namespace
