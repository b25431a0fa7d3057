// The gradient of a Poisson problem's misfit for the conductivity of each cell of a square grid,
// from unchanged Eigen code on Real, and from an adjoint that is written by hand.
#include <cmath>
#include <cstddef>
#include <vector>

#include <benchmark/benchmark.h>
#include <leangrad/eigen.hpp>

#include "measure.hpp"

namespace {

namespace lg = leangrad;
using Eigen::Index, Eigen::SparseMatrix, Eigen::VectorX, Eigen::VectorXd;

template <class T>
using Ldlt = Eigen::SimplicialLDLT<SparseMatrix<T>>;
template <class T>
using Lu = Eigen::SparseLU<SparseMatrix<T>>;
template <class T>
using Cg = Eigen::ConjugateGradient<SparseMatrix<T>, Eigen::Lower | Eigen::Upper>;

/// Calls `visit(a, b)` for each pair of neighbours.
template <class Visit>
void for_each_face(int side, Visit visit) {
  for (int cell = 0; cell < side * side; ++cell) {
    if (cell % side + 1 < side) visit(cell, cell + 1);
    if (cell + side < side * side) visit(cell, cell + side);
  }
}

// The cells of the first row also conduct to the ground.
template <class T>
SparseMatrix<T> stiffness(int side, const VectorX<T>& conductivity) {
  std::vector<Eigen::Triplet<T>> terms;
  terms.reserve(8 * conductivity.size());
  for_each_face(side, [&](int a, int b) {
    const T face = (conductivity[a] + conductivity[b]) / 2;
    terms.insert(terms.end(), {{a, a, face}, {b, b, face}, {a, b, -face}, {b, a, -face}});
  });
  for (int cell = 0; cell < side; ++cell) terms.emplace_back(cell, cell, conductivity[cell]);
  SparseMatrix<T> matrix(conductivity.size(), conductivity.size());
  matrix.setFromTriplets(terms.begin(), terms.end());
  return matrix;
}

template <class Solver, class T>
VectorX<T> potential(Solver& solver, const SparseMatrix<T>& matrix) {
  if constexpr (requires { solver.setTolerance(0); }) solver.setTolerance(1e-10);
  solver.compute(matrix);
  return solver.solve(
      VectorX<T>::Constant(matrix.rows(), 1.0 / static_cast<double>(matrix.rows())));
}

template <template <class> class Solver>
double by_real(int side, const VectorXd& conductivity, VectorXd& slopes) {
  const auto misfit = [&](const VectorX<lg::Real>& x) -> lg::Real {
    Solver<lg::Real> solver;
    return potential(solver, stiffness(side, x)).squaredNorm() / 2;
  };
  return lg::gradient(misfit, conductivity, slopes);
}

// The matrix is symmetric, so the adjoint takes the same solver.
template <template <class> class Solver>
double by_hand(int side, const VectorXd& conductivity, VectorXd& slopes) {
  const SparseMatrix<double> matrix = stiffness(side, conductivity);
  Solver<double> solver;
  const VectorXd u = potential(solver, matrix);
  const VectorXd adjoint = solver.solve(u);
  slopes.setZero(u.size());
  for_each_face(side, [&](int a, int b) {
    const double share = (adjoint[a] - adjoint[b]) * (u[a] - u[b]) / 2;
    slopes[a] -= share;
    slopes[b] -= share;
  });
  for (int cell = 0; cell < side; ++cell) slopes[cell] -= adjoint[cell] * u[cell];
  return u.dot(u) / 2;
}

void poisson(benchmark::State& state, double (*gradient)(int, const VectorXd&, VectorXd&)) {
  lg::set_num_threads(1);
  const auto side = static_cast<int>(state.range());
  const VectorXd conductivity = VectorXd::NullaryExpr(Index{side} * side, [](Index i) {
    return 1 + 0.5 * std::sin(0.37 * static_cast<double>(i));
  });
  VectorXd slopes;
  const ResidentPeak resident;
  state.counters["value"] = gradient(side, conductivity, slopes);
  state.counters["resident_bytes"] = resident.bytes();
  state.counters["gradient_sum"] = slopes.sum();
  state.counters["entries"] = 5.0 * side * side - 4 * side;
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(gradient(side, conductivity, slopes));
  }
}

void sides(benchmark::internal::Benchmark* each) { each->Arg(32)->Arg(100)->Arg(316); }

BENCHMARK_CAPTURE(poisson, ldlt, by_real<Ldlt>)->Apply(sides);
BENCHMARK_CAPTURE(poisson, ldlt_by_hand, by_hand<Ldlt>)->Apply(sides);
BENCHMARK_CAPTURE(poisson, lu, by_real<Lu>)->Apply(sides);
BENCHMARK_CAPTURE(poisson, lu_by_hand, by_hand<Lu>)->Apply(sides);
BENCHMARK_CAPTURE(poisson, cg, by_real<Cg>)->Apply(sides);
BENCHMARK_CAPTURE(poisson, cg_by_hand, by_hand<Cg>)->Apply(sides);

}  // namespace
