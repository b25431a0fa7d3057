// Where Eigen's own code would skip a zero. Each expected slope is a closed form.
#include <complex>

#include <leangrad/eigen.hpp>
// The sparse module may come after the library.
#include <Eigen/SparseCore>

#include "scalar/generic.hpp"

namespace {

using Reals = Eigen::VectorX<Real>;
using Complex = std::complex<Real>;
using Complexes = Eigen::VectorX<Complex>;
using ComplexMatrix = Eigen::MatrixX<Complex>;
using Sparse = Eigen::SparseMatrix<Real>;

Tensor slopes_of(const std::function<Real(const Reals&)>& f, const Eigen::VectorXd& x) {
  return lg::from_eigen(lg::gradient(f, x));
}

Tensor curvature_of(const std::function<Dual(const Eigen::VectorX<Dual>&)>& f,
                    const Eigen::VectorXd& x) {
  return lg::from_eigen(lg::hessian(f, x));
}

Tensor slopes_at_zero(const std::function<Real(const Reals&)>& f) {
  return slopes_of(f, Eigen::VectorXd::Zero(2));
}

using ComplexSolver = Complexes (*)(const ComplexMatrix& a, const Complexes& b);

Complexes complex_lu(const ComplexMatrix& a, const Complexes& b) {
  return a.partialPivLu().solve(b);
}
Complexes complex_qr(const ComplexMatrix& a, const Complexes& b) {
  return a.householderQr().solve(b);
}
Complexes complex_lower(const ComplexMatrix& a, const Complexes& b) {
  return a.triangularView<Eigen::Lower>().solve(b);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(interop_eigen_zeros, Fixture)

// With A = 2 I and b = (1, 0, ...), the last unknown changes by (db - dA(last, 0) / 2) / 2.
BOOST_AUTO_TEST_CASE(complex_solves_keep_their_zeros) {
  for (const ComplexSolver solve : {complex_lower, complex_lu, complex_qr}) {
    for (const Eigen::Index n : {2, 24}) {
      const auto f = [&](const Reals& x) {
        ComplexMatrix a = 2.0 * ComplexMatrix::Identity(n, n);
        Complexes b = Complexes::Unit(n, 0);
        b[n - 1] = {x[0], x[1]};
        a(n - 1, 0) = {x[2], x[3]};
        const Complex last = solve(a, b)[n - 1];
        return last.real() + 4 * last.imag();
      };
      CHECK_VALUES(slopes_of(f, Eigen::VectorXd::Zero(4)), {0.5, 2, -0.25, -1});
    }
  }
}

BOOST_AUTO_TEST_CASE(complex_products_mix_with_plain_ones) {
  for (const Eigen::Index n : {2, 24}) {
    const Eigen::MatrixXcd data = Eigen::MatrixXcd::Constant(n, n, {1, 2});
    const auto f = [&](const Reals& x) {
      const Complexes z = Complexes::Constant(n, {x[0], x[1]});
      const Complexes y = data.adjoint() * z + data.real() * z + x[0] * data.col(0);
      return y[0].real();
    };
    const auto size = static_cast<double>(n);
    CHECK_VALUES(slopes_at_zero(f), {2 * size + 1, 2 * size});
  }
}

BOOST_AUTO_TEST_CASE(functions_of_complex_arrays_are_smooth_on_the_axes) {
  const auto f = [](const Reals& x) {
    const Eigen::ArrayX<Complex> z = Eigen::ArrayX<Complex>::Constant(1, {x[0], 2 + x[1]});
    return (z.sqrt() + z.rsqrt() + z.pow(2.0)).sum().real();
  };
  CHECK_VALUES(slopes_at_zero(f), {0.25 + 0.125, 0.25 - 0.125 - 4});
  const auto log1p = [](const auto& x) {
    return Eigen::numext::log1p(std::complex<Dual>(x[0], x[1])).real();
  };
  CHECK_VALUES(curvature_of(log1p, Eigen::VectorXd::Zero(2)), {-1, 0, 0, 1});
}

BOOST_AUTO_TEST_CASE(an_exponent_can_vary) {
  const Eigen::ArrayXd data{{1.0, 2.0}};
  const auto f = [&](const Reals& x) {
    const Eigen::ArrayX<Real> a = x.array();
    return a.pow(x[1])[0] + data.pow(x[1])[1] + pow(a, x[1])[0] + (a.pow(2) + a.pow(2.0)).sum();
  };
  CHECK_VALUES(slopes_of(f, Eigen::VectorXd{{0.0, 1.0}}), {2, 2 * std::log(2.0) + 4});
}

BOOST_AUTO_TEST_CASE(sparse_matrices_drop_only_constant_zeros) {
  CHECK_VALUES(slopes_at_zero([](const Reals& x) { return Sparse(x.sparseView()).sum(); }), {1, 1});
  const auto pruned = [](const Reals& x) {
    Sparse a(2, 2);
    a.insert(0, 0) = x[0];
    a.insert(1, 0) = 0;
    a.insert(1, 1) = 3 + x[1];
    a.prune(Real(0));
    BOOST_CHECK_EQUAL(a.nonZeros(), 2);
    Sparse b(2, 2);
    b.setIdentity();
    const Real kept = Sparse((a * b).pruned()).sum();
    a.prune(Real(1), 0.5);
    return kept + a.sum();
  };
  CHECK_VALUES(slopes_at_zero(pruned), {1, 2});
}

BOOST_AUTO_TEST_CASE(sparse_operands_keep_their_zeros) {
  const auto solved = [](const Reals& x) {
    Sparse a = Eigen::MatrixX<Real>{{2, 0}, {1, 4}}.sparseView();
    Sparse b = x.sparseView();
    a.triangularView<Eigen::Lower>().solveInPlace(b);
    return b.sum();
  };
  CHECK_VALUES(slopes_at_zero(solved), {0.375, 0.25});
  const auto outer = [](const Reals& x) {
    const Eigen::SparseVector<Real> v = x.sparseView();
    const Reals w{{1, 2}};
    return Sparse(w * v.transpose()).coeff(1, 0) + Sparse(v * w.transpose()).coeff(1, 0);
  };
  CHECK_VALUES(slopes_at_zero(outer), {2, 1});
}

BOOST_AUTO_TEST_CASE(norms_have_their_curvature_at_zero_elements_or_throw) {
  const Eigen::VectorXd x{{0.0, -2.0}};
  CHECK_VALUES(curvature_of([](const auto& v) { return v.hypotNorm(); }, x), {0.5, 0, 0, 0});
  CHECK_VALUES(slopes_of([](const Reals& v) { return v.hypotNorm(); }, 1e200 * x), {0, -1});
  CHECK_VALUES(slopes_of([](const Reals& v) { return v.blueNorm(); }, x), {0, -1});
  const auto blue = [](const auto& v) { return v.blueNorm(); };
  CHECK_THROWS(TapeError, "blueNorm", curvature_of(blue, x));
  CHECK_VALUES(curvature_of(blue, Eigen::VectorXd{{3.0, 4.0}}), {0.128, -0.096, -0.096, 0.072});
}

BOOST_AUTO_TEST_CASE(a_givens_rotation_turns_with_a_zero) {
  // The second element of (3, 5), turned as x is to the first axis, is (5 x0 - 3 x1) / |x|.
  const auto turned = [](const Reals& x) {
    Eigen::JacobiRotation<Real> rotation;
    rotation.makeGivens(x[0], x[1]);
    Reals v{{3, 5}};
    v.applyOnTheLeft(0, 1, rotation.adjoint());
    return v[1];
  };
  CHECK_AGREES(slopes_of(turned, Eigen::VectorXd{{2.0, 0.0}}), lg::tensor({0.0, -1.5}));
  CHECK_AGREES(slopes_of(turned, Eigen::VectorXd{{-2.0, 0.0}}), lg::tensor({0.0, -1.5}));
  CHECK_AGREES(slopes_of(turned, Eigen::VectorXd{{0.0, 2.0}}), lg::tensor({2.5, 0.0}));
  CHECK_VALUES(slopes_at_zero(turned), {not_a_number, not_a_number});

  for (const std::complex<double> p : {std::complex(-1.0, 2.0), {3, 1}, {0, 0}}) {
    Eigen::JacobiRotation<std::complex<double>> plain;
    Eigen::JacobiRotation<Complex> ours;
    std::complex<double> plain_r;
    Complex r;
    plain.makeGivens(p, {2, -1}, &plain_r);
    ours.makeGivens(p, {2, -1}, &r);
    BOOST_CHECK_LT(abs(ours.c() - plain.c()) + abs(ours.s() - plain.s()) + abs(r - plain_r), 1e-14);
  }
}

BOOST_AUTO_TEST_SUITE_END()
