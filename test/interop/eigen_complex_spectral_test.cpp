#include "interop/eigen_solvers.hpp"

namespace {

using Eigen::MatrixX;

template <class T>
MatrixX<std::complex<T>> complex_of(const std::vector<T>& x, int rows) {
  MatrixX<std::complex<T>> a(rows, 2);
  for (int k = 0; k < 2 * rows; ++k) a(k) = {x[2 * k], x[2 * k + 1]};
  return a;
}

template <class T>
T of_complex_decompositions(const std::vector<T>& x) {
  const auto a = complex_of(x, 3);
  const Eigen::JacobiSVD<MatrixX<std::complex<T>>> svd(a,
                                                       Eigen::ComputeThinU | Eigen::ComputeThinV);
  const Eigen::SelfAdjointEigenSolver<MatrixX<std::complex<T>>> solver(complex_of(x, 2));
  const MatrixX<std::complex<T>> outer = svd.matrixU().col(0) * svd.matrixV().col(0).adjoint();
  return weighted(svd.singularValues()) + weighted(outer.imag()) + weighted(solver.eigenvalues()) +
         weighted(projector(solver.eigenvectors().col(1)).imag());
}

template <class T>
T of_complex_schur(const std::vector<T>& x) {
  const Eigen::ComplexEigenSolver<MatrixX<std::complex<T>>> solver(complex_of(x, 2));
  return of_general_eigensystem(solver.eigenvalues(), solver.eigenvectors());
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(interop_eigen_complex_spectral, Fixture)

BOOST_AUTO_TEST_CASE(what_no_phase_changes_has_two_derivatives) {
  const Numbers x = random_numbers(rng, 12);
  BOOST_CHECK(has_two_derivatives(GENERIC(of_complex_decompositions(x)), x));
  BOOST_CHECK(has_two_derivatives(GENERIC(of_complex_schur(x)), x));
}

BOOST_AUTO_TEST_CASE(a_phase_has_no_derivative) {
  const auto f = [](const std::vector<Real>& x) {
    const Eigen::SelfAdjointEigenSolver<MatrixX<std::complex<Real>>> solver(complex_of(x, 2));
    return solver.eigenvectors()(1, 0).imag();
  };
  BOOST_TEST(has_nan(lg::tensor(lg::gradient(f, random_numbers(rng, 8)))));
}

BOOST_AUTO_TEST_SUITE_END()
