// One chain of multiplications and additions, at growing lengths of its tape. Memory is by resident
// size, since the allocator does not count a tape's records.
#include <vector>

#include "measure.hpp"

namespace {

// So near to one that the longest chain has no subnormal cotangents, which are slow.
constexpr double kRate = 1 - 1e-7;

template <class T>
T chain(const T& rate, const T& shift, std::int64_t operations) {
  T y = shift;
  for (std::int64_t done = 0; done < operations; done += 2) y = y * rate + shift;
  return y;
}

template <class Work>
void measure_resident(benchmark::State& state, Work work) {
  lg::set_num_threads(1);
  work(2);  // The pages of code that it first touches are not its memory.
  static const ResidentPeak resident;  // From the first run, whose memory later ones reuse.
  for ([[maybe_unused]] auto iteration : state) work(state.range(0));
  state.counters["resident_bytes"] = resident.bytes();
}

void tensor_tape(benchmark::State& state) {
  measure_resident(state, [](std::int64_t operations) {
    const auto f = [&](const lg::Tensor& rate, const lg::Tensor& shift) {
      return chain(rate, shift, operations);
    };
    benchmark::DoNotOptimize(lg::value_and_grad(f)(lg::scalar(kRate), lg::scalar(0.1)));
  });
}

void real_tape(benchmark::State& state) {
  const std::vector<double> point = {kRate, 0.1};
  std::vector<double> gradient;
  measure_resident(state, [&](std::int64_t operations) {
    const auto f = [&](const std::vector<lg::Real>& p) { return chain(p[0], p[1], operations); };
    benchmark::DoNotOptimize(lg::gradient(f, point, gradient));
  });
}

BENCHMARK(tensor_tape)->RangeMultiplier(10)->Range(100'000, 10'000'000);
BENCHMARK(real_tape)->RangeMultiplier(10)->Range(100'000, 10'000'000);

}  // namespace
