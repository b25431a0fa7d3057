// Eigen's solvers for matrices that are not symmetric.
#include "interop/eigen_solvers.hpp"
// The module may come after the library.
#include <unsupported/Eigen/MatrixFunctions>

namespace {

using Eigen::MatrixX;

template <class T>
T of_real_schur(const std::vector<T>& x) {
  const Eigen::EigenSolver<MatrixX<T>> solver(reshaped(x, 3, 3));
  return of_general_eigensystem(solver.eigenvalues(), solver.eigenvectors());
}

template <class T>
T of_pencil(const std::vector<T>& x) {
  const Eigen::GeneralizedEigenSolver<MatrixX<T>> solver(reshaped(x, 3, 3), mass_of(x), false);
  return of_general_eigensystem(solver.eigenvalues().eval(), MatrixX<T>::Ones(3, 3).eval());
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(interop_eigen_schur, Fixture)

BOOST_AUTO_TEST_CASE(distinct_values_have_two_derivatives_also_on_a_diagonal) {
  for (const Numbers& x : {random_numbers(rng, 9), diagonal_3, turning}) {
    BOOST_CHECK(has_two_derivatives(GENERIC(of_real_schur(x)), x));
    BOOST_CHECK(has_two_derivatives(GENERIC(of_pencil(x)), x));
  }
}

BOOST_AUTO_TEST_CASE(a_tie_throws) {
  CHECK_THROWS(LinalgError, "eigenvalues are equal",
               slopes_at(GENERIC(of_real_schur(x)), tied_pair));
}

BOOST_AUTO_TEST_CASE(the_exponential_has_two_derivatives_at_any_matrix) {
  for (const Numbers& x : {Numbers(4, 0.0), Numbers{1, 1, 0, 1}, Numbers{0.5, -9, 7, 1}}) {
    BOOST_CHECK(has_two_derivatives(GENERIC(weighted(reshaped(x, 2, 2).exp().eval())), x));
  }
}

BOOST_AUTO_TEST_SUITE_END()
