// What each operation keeps for the backward pass, beside its limit.
#include "measure.hpp"
#include "memory_cases.hpp"

int main(int argc, char** argv) {
  lg::Generator generator(1);
  const lg::Tensor x = lg::randn(generator, {1000, 500});
  const lg::Tensor y = lg::randn(generator, {1000, 500});
  for (const MemoryCase& each : memory_cases()) {
    benchmark::RegisterBenchmark(each.name, [&, each](benchmark::State& state) {
      const auto both_passes = [&] {
        const auto [value, pullback] = lg::vjp(each.run, x, y);
        return pullback(1.0);
      };
      const lg::MemoryReport tape = lg::vjp(each.run, x, y).pullback.memory();
      time_and_count(state, both_passes, tape);
      state.counters["limit_bytes"] = static_cast<double>(each.most_saved_bytes);
    });
  }
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
}
