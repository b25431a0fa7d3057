// The most that one core can read and multiply. The floors of the other benchmarks follow.
#include <cstddef>
#include <vector>

#include <benchmark/benchmark.h>

namespace {

using Widest [[gnu::vector_size(__BIGGEST_ALIGNMENT__)]] = double;
constexpr std::size_t lanes = sizeof(Widest) / sizeof(double);
constexpr std::size_t chains = 10;  // Enough to hide the latency of every unit.

struct Sums {
  Widest of[chains];
};

void read_bytes(benchmark::State& state) {
  const std::vector<Sums> rows(state.range(0) / sizeof(Sums));
  for ([[maybe_unused]] auto iteration : state) {
    Sums sums = {};
    for (const Sums& row : rows) {
      for (std::size_t k = 0; k < chains; ++k) sums.of[k] += row.of[k];
    }
    benchmark::DoNotOptimize(Sums(sums));
  }
  state.SetBytesProcessed(state.iterations() * state.range(0));
}

void multiply_add(benchmark::State& state) {
  constexpr std::size_t steps = 10'000;
  Sums start = {};
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(start);
    Sums sums = start;
    for (std::size_t step = 0; step < steps; ++step) {
      for (Widest& sum : sums.of) sum = sum * 0.999 + 0.5;
    }
    benchmark::DoNotOptimize(Sums(sums));
  }
  state.SetItemsProcessed(state.iterations() * steps * chains * lanes);
}

BENCHMARK(read_bytes)->Arg(100'000)->Arg(1'000'000)->Arg(10'000'000)->Arg(100'000'000);
BENCHMARK(multiply_add);

}  // namespace
