// The workloads of Real that are timed beside the peers, recording included.
#include <numeric>
#include <vector>

#include <benchmark/benchmark.h>
#include <leangrad/eigen.hpp>

#include "peers/scalar_workloads.h"

namespace {

namespace lg = leangrad;
using Workload = lg::Real (*)(const std::vector<lg::Real>&);

void measure_scalar(benchmark::State& state, Workload f, const std::vector<double>& point) {
  lg::set_num_threads(1);
  std::vector<double> gradient;
  for ([[maybe_unused]] auto iteration : state) lg::gradient(f, point, gradient);

  const auto counted = [&](const std::vector<lg::Real>& x) {
    const lg::Real y = f(x);
    const lg::MemoryReport report = lg::stream_memory();
    state.counters["tape_bytes"] = static_cast<double>(report.logical_bytes + report.record_bytes);
    return y;
  };
  state.counters["value"] = lg::gradient(counted, point, gradient);
  state.counters["gradient_sum"] = std::accumulate(gradient.begin(), gradient.end(), 0.0);
}

void recurrence(benchmark::State& state) {
  measure_scalar(state, workloads::recurrence, workloads::kRecurrencePoint);
}

void rk4(benchmark::State& state) { measure_scalar(state, workloads::rk4, workloads::kRk4Point); }

void lu(benchmark::State& state) {
  measure_scalar(state, workloads::lu<Eigen::MatrixX<lg::Real>>, workloads::lu_point());
}

void solve_rule(benchmark::State& state) {
  const auto f = [](const std::vector<lg::Real>& p) {
    constexpr int n = workloads::kLuSize;
    const auto system = Eigen::MatrixX<lg::Real>::Map(p.data(), n, n + 1);
    return lg::solve(system.leftCols(n), system.col(n)).sum();
  };
  measure_scalar(state, f, workloads::lu_point());
}

BENCHMARK(recurrence);
BENCHMARK(rk4);
BENCHMARK(lu);
BENCHMARK(solve_rule);

}  // namespace
