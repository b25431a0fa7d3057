#include <iostream>

#include "interop/eigen_solvers.hpp"
// It needs <iostream> before it.
#include <unsupported/Eigen/IterativeSolvers>

namespace {

using Eigen::Lower, Eigen::SparseMatrix, Eigen::Upper;

// A ring of five. x has its diagonal, the entries below and above that, and then a right side.
constexpr int ring_size = 5;
const Numbers ring_point{5,   6, 4, 7,  5.5, 1, -0.5, 0,  0.7, 1.2,
                         0.3, 0, 1, -1, 0.4, 1, 0,    -2, 3,   0.5};

template <class T>
SparseMatrix<T> ring(const std::vector<T>& x, bool is_symmetric = false, int rows = ring_size) {
  SparseMatrix<T> a(rows, ring_size);
  for (int i = 0; i < ring_size; ++i) {
    const int next = (i + 1) % ring_size;
    a.insert(i, i) = x[i];
    a.insert(next, i) = x[5 + i];
    a.insert(i, next) = x[(is_symmetric ? 5 : 10) + i];
  }
  for (int i = ring_size; i < rows; ++i) a.insert(i, i - ring_size) = x[i] + 1;
  a.makeCompressed();
  return a;
}

template <class T>
Eigen::MatrixX<T> sides(const std::vector<T>& x, int rows = ring_size) {
  Eigen::MatrixX<T> b = Eigen::MatrixX<T>::Ones(rows, 2);
  for (int i = 0; i < ring_size; ++i) b(i, 0) = x[15 + i];
  return b;
}

template <class T>
using Ldlt = Eigen::SimplicialLDLT<SparseMatrix<T>>;
template <class T>
using UpperLlt = Eigen::SimplicialLLT<SparseMatrix<T>, Upper>;
template <class T>
using Lu = Eigen::SparseLU<SparseMatrix<T>>;
template <class T>
using Qr = Eigen::SparseQR<SparseMatrix<T>, Eigen::COLAMDOrdering<int>>;
template <class T>
using Cg = Eigen::ConjugateGradient<SparseMatrix<T>>;
template <class T>
using WholeCg =
    Eigen::ConjugateGradient<SparseMatrix<T>, Lower | Upper, Eigen::IncompleteCholesky<T>>;
template <class T>
using Bicgstab = Eigen::BiCGSTAB<SparseMatrix<T>, Eigen::IncompleteLUT<T>>;
template <class T>
using Gmres = Eigen::GMRES<SparseMatrix<T>>;
template <class T>
using Lscg = Eigen::LeastSquaresConjugateGradient<SparseMatrix<T>>;

template <template <class> class Solver, class T>
T ring_loss(const std::vector<T>& x, bool is_symmetric = false, int rows = ring_size) {
  const SparseMatrix<T> a = ring(x, is_symmetric, rows);
  const Solver<T> solver(a);
  return weighted(Eigen::MatrixX<T>(solver.solve(sides(x, rows))));
}

template <class T>
T of_unit_factors(const std::vector<T>& x) {
  Ldlt<T> solver;
  solver.setShift(x[15], x[16] + 2).compute(ring(x));
  const Eigen::MatrixX<T> lower = SparseMatrix<T>(solver.matrixL());
  return weighted(solver.vectorD()) + weighted(lower) + log(solver.determinant());
}

template <class T>
T of_root_factors(const std::vector<T>& x) {
  const UpperLlt<T> solver(ring(x));
  return weighted(solver.matrixU().solve(sides(x)).eval()) + log(solver.determinant());
}

template <class T>
T of_lu_members(const std::vector<T>& x) {
  Lu<T> solver(ring(x));
  return weighted(Eigen::MatrixX<T>(solver.transpose().solve(sides(x)))) +
         solver.logAbsDeterminant();
}

// Each step's rule must keep its own factor.
template <template <class> class Solver, class T>
T refactored(const std::vector<T>& x) {
  SparseMatrix<T> a = ring(x);
  Solver<T> solver;
  solver.analyzePattern(a);
  Eigen::MatrixX<T> b = sides(x);
  for (int step = 0; step < 3; ++step) {
    a.coeffRef(step, step) += b(step, 0) * b(step, 0);
    solver.factorize(a);
    b = Eigen::MatrixX<T>(solver.solve(b)) * 4.0;
  }
  return weighted(b);
}

template <class T>
T of_complex_system(const std::vector<T>& x) {
  using Z = std::complex<T>;
  SparseMatrix<Z> a = ring(x).template cast<Z>();
  a.coeffRef(1, 0) *= Z(x[0], x[2]) / 8.0;
  const Eigen::BiCGSTAB<SparseMatrix<Z>> solver(a);
  const Eigen::MatrixX<Z> z = solver.solve(Eigen::MatrixX<Z>(sides(x).template cast<Z>()));
  return weighted(z.real()) + weighted(z.imag());
}

SparseMatrix<Real> path_laplacian(const std::vector<Real>& x) {
  const auto n = static_cast<Eigen::Index>(x.size());
  SparseMatrix<Real> a(n, n);
  a.reserve(Eigen::VectorXi::Constant(n, 2));
  for (Eigen::Index i = 0; i < n; ++i) {
    a.insert(i, i) = 2 + x[i];
    if (i + 1 < n) a.insert(i + 1, i) = -1;
  }
  return a;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(interop_eigen_sparse_solvers, Fixture)

BOOST_AUTO_TEST_CASE(direct_solves_have_two_derivatives) {
  BOOST_CHECK(has_two_derivatives(GENERIC(ring_loss<Ldlt>(x)), ring_point));
  BOOST_CHECK(has_two_derivatives(GENERIC(ring_loss<UpperLlt>(x)), ring_point));
  BOOST_CHECK(has_two_derivatives(GENERIC(ring_loss<Lu>(x)), ring_point));
  BOOST_CHECK(has_two_derivatives(GENERIC(ring_loss<Qr>(x, false, 7)), ring_point));
}

BOOST_AUTO_TEST_CASE(iterative_solves_have_two_derivatives) {
  BOOST_CHECK(has_two_derivatives(GENERIC(ring_loss<Cg>(x)), ring_point));
  BOOST_CHECK(has_two_derivatives(GENERIC(ring_loss<WholeCg>(x, true)), ring_point));
  BOOST_CHECK(has_two_derivatives(GENERIC(ring_loss<Bicgstab>(x)), ring_point));
  BOOST_CHECK(has_two_derivatives(GENERIC(ring_loss<Gmres>(x)), ring_point));
  BOOST_CHECK(has_two_derivatives(GENERIC(ring_loss<Lscg>(x, false, 7)), ring_point));
  BOOST_CHECK(has_two_derivatives(GENERIC(of_complex_system(x)), ring_point));
}

BOOST_AUTO_TEST_CASE(factors_and_determinants_have_two_derivatives) {
  BOOST_CHECK(has_two_derivatives(GENERIC(of_unit_factors(x)), ring_point));
  BOOST_CHECK(has_two_derivatives(GENERIC(of_root_factors(x)), ring_point));
  BOOST_CHECK(has_two_derivatives(GENERIC(of_lu_members(x)), ring_point));
}

BOOST_AUTO_TEST_CASE(a_solver_can_be_given_another_matrix) {
  BOOST_CHECK(has_two_derivatives(GENERIC(refactored<Ldlt>(x)), ring_point));
  BOOST_CHECK(has_two_derivatives(GENERIC(refactored<Gmres>(x)), ring_point));
}

// The slopes of x[0] are the first row of the inverse.
BOOST_AUTO_TEST_CASE(a_warm_start_and_a_zero_right_side_keep_their_derivatives) {
  const Eigen::MatrixX<Real> a = Eigen::Matrix2d{{4, 1}, {1, 3}}.cast<Real>();
  const Eigen::VectorX<Real> solution = Eigen::Vector2d(1.0 / 11, 7.0 / 11).cast<Real>();
  const auto first = [&](const std::vector<Real>& b) {
    Eigen::ConjugateGradient<Eigen::MatrixX<Real>> solver(a);
    solver.setTolerance(1e-12).setMaxIterations(1);
    const Eigen::VectorX<Real> x = solver.solveWithGuess(reshaped(b, 2, 1), solution);
    BOOST_TEST(solver.iterations() == 0);
    return x[0];
  };
  CHECK_VALUES(lg::tensor(lg::gradient(first, Numbers{1, 2})), {3.0 / 11, -1.0 / 11});
  CHECK_VALUES(lg::tensor(lg::gradient(first, Numbers{0, 0})), {3.0 / 11, -1.0 / 11});
}

BOOST_AUTO_TEST_CASE(a_preconditioner_keeps_its_settings) {
  const auto iterations = [](const std::vector<Real>& x) {
    Bicgstab<Real> solver;
    solver.preconditioner().setDroptol(Real(0.9));
    Real total = 0;
    for (int turn = 0; turn < 2; ++turn) {
      total += Eigen::MatrixX<Real>(solver.compute(ring(x)).solve(sides(x)))(0, 0);
      BOOST_TEST(solver.iterations() > 1);  // With the default, the factor would be exact.
    }
    return total;
  };
  lg::gradient(iterations, ring_point);
}

BOOST_AUTO_TEST_CASE(forward_mode_agrees) {
  const auto f = [](const auto& x) { return std::array{ring_loss<Ldlt>(x)}; };
  CHECK_AGREES(lg::tensor(lg::forward_jacobian(f, ring_point)[0]),
               slopes_at(GENERIC(ring_loss<Ldlt>(x)), ring_point));
}

BOOST_AUTO_TEST_CASE(a_solve_keeps_its_factor_its_solution_and_a_link_for_each_operand) {
  constexpr std::size_t n = 400;
  constexpr std::size_t entries = 2 * n - 1;
  const auto twice = []<class Solver>(const std::vector<Real>& x) {
    const Solver solver(path_laplacian(x));
    const Eigen::VectorX<Real> once = solver.solve(Eigen::VectorX<Real>::Ones(n));
    return Eigen::VectorX<Real>(solver.solve(once))[0];
  };
  const Numbers x(n, 1.0);
  const lg::MemoryRow direct = rule_memory(
      "SimplicialLDLT", [&](const auto& z) { return twice.operator()<Ldlt<Real>>(z); }, x);
  const lg::MemoryRow iterative = rule_memory(
      "iterative solve", [&](const auto& z) { return twice.operator()<Cg<Real>>(z); }, x);
  for (const lg::MemoryRow& row : {direct, iterative}) {
    BOOST_TEST(row.entries == 2);
    BOOST_TEST(row.saved_bytes == 2 * ((entries + n) * link_bytes + 4 + n * 8));
    // The two rules share the factor, and the places of the entries.
    BOOST_TEST(row.closure_bytes > 40 * n);
    BOOST_TEST(row.closure_bytes < 60 * n);
  }

  const auto log_determinant = [](const std::vector<Real>& z) {
    const Ldlt<Real> solver(path_laplacian(z));
    Real total = 0;
    for (std::size_t i = 0; i < n; ++i) total += log(solver.vectorD()[i]);
    return total;
  };
  const lg::MemoryRow factors = rule_memory("sparse Cholesky factors", log_determinant, x);
  BOOST_TEST(factors.entries == 1);
  BOOST_TEST(factors.saved_bytes == entries * (link_bytes + 8) + 4);
}

BOOST_AUTO_TEST_CASE(factors_are_recorded_again_after_a_rewind) {
  std::vector<Real> x{1, 2};
  lg::RealTape tape;
  tape.watch(x);
  const Ldlt<Real> symmetric(path_laplacian(x));
  const Lu<Real> triangular(path_laplacian(x));
  const auto mark = tape.mark();
  for (int path = 0; path < 2; ++path) {
    tape.accumulate(symmetric.determinant() + triangular.determinant(), mark);
  }
  CHECK_VALUES(lg::scalar(tape.adjoint(x[0])), {2 * (4 + 4)});
}

BOOST_AUTO_TEST_CASE(what_has_no_derivative_throws_or_is_nan) {
  const auto truncated = [](const std::vector<Real>& x) {
    Cg<Real> solver(ring(x));
    solver.setMaxIterations(1);
    const Eigen::MatrixX<Real> solution = solver.solve(sides(x));
    BOOST_TEST(solver.info() == Eigen::NoConvergence);
    return solution(0, 0);
  };
  CHECK_THROWS(LinalgError, "must converge", lg::gradient(truncated, ring_point));

  const auto underdetermined = [](const std::vector<Real>& x) {
    const Lscg<Real> solver(SparseMatrix<Real>(ring(x).topRows(3)));
    return Eigen::MatrixX<Real>(solver.solve(sides(x).topRows(3).eval()))(0, 0);
  };
  CHECK_THROWS(LinalgError, "independent", lg::gradient(underdetermined, ring_point));

  Numbers indefinite = ring_point;
  indefinite[2] = -1;
  const auto failed = [](const std::vector<Real>& x) {
    const UpperLlt<Real> solver(ring(x));
    BOOST_TEST(solver.info() == Eigen::NumericalIssue);
    return ring_loss<UpperLlt>(x);
  };
  BOOST_TEST(std::isnan(lg::gradient(failed, indefinite)[0]));

  const std::vector<Real> constants(ring_point.begin(), ring_point.end());
  CHECK_THROWS(ShapeError, "must be square, got 7 x 5", Lu<Real>(ring(constants, false, 7)));
  CHECK_THROWS(LinalgError, "compute()", Ldlt<Real>().vectorD());
}

BOOST_AUTO_TEST_SUITE_END()
