// The sparse Jacobian and Hessian of a cart and pole, for a number of knots.
#include <numeric>

#include <benchmark/benchmark.h>
#include <leangrad/sparse.hpp>

#include "peers/scalar_programs.h"

namespace {

namespace lg = leangrad;
using scalar_programs::CartPole;
using scalar_programs::Vector;

const double* end_of(const Eigen::SparseMatrix<double>& a) { return a.valuePtr() + a.nonZeros(); }

double squares(const Eigen::SparseMatrix<double>& a) {
  return std::inner_product(a.valuePtr(), end_of(a), a.valuePtr(), 0.0);
}

// `call()` gives the matrix. The value is the sum of its squares.
template <class Call>
void measure(benchmark::State& state, Call call) {
  const Eigen::SparseMatrix<double> matrix = call();
  lg::reset_peak_memory();
  call();
  state.counters["peak_bytes"] = static_cast<double>(lg::memory_stats().peak_bytes);
  state.counters["value"] = squares(matrix);
  state.counters["gradient_sum"] = std::accumulate(matrix.valuePtr(), end_of(matrix), 0.0);
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(squares(call()));
}

void cart_pole_jacobian(benchmark::State& state) {
  const Vector x = CartPole::start(state.range());
  measure(state, [&, jacobian = lg::SparseJacobian(CartPole(), x)] { return jacobian(x); });
}

void cart_pole_jacobian_set_up(benchmark::State& state) {
  const Vector x = CartPole::start(state.range());
  measure(state, [&] { return lg::SparseJacobian(CartPole(), x)(x); });
}

void cart_pole_hessian(benchmark::State& state) {
  const Vector x = CartPole::start(state.range());
  const Vector weights = CartPole::weights(state.range());
  measure(state,
          [&, hessian = lg::SparseHessian(CartPole(), x, weights)] { return hessian(x, weights); });
}

void cart_pole_hessian_set_up(benchmark::State& state) {
  const Vector x = CartPole::start(state.range());
  const Vector weights = CartPole::weights(state.range());
  measure(state, [&] { return lg::SparseHessian(CartPole(), x, weights)(x, weights); });
}

void knots(benchmark::internal::Benchmark* each) { each->Arg(200)->Arg(2000)->Arg(20'000); }

BENCHMARK(cart_pole_jacobian)->Apply(knots);
BENCHMARK(cart_pole_jacobian_set_up)->Apply(knots);
BENCHMARK(cart_pole_hessian)->Apply(knots);
BENCHMARK(cart_pole_hessian_set_up)->Apply(knots);

}  // namespace
