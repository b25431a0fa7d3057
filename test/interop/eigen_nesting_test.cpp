#include <leangrad/eigen.hpp>

#include "scalar/generic.hpp"

namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

// The sum of the solution of diag(x) z = (1, 0), whose zeros Eigen's own kernels would skip.
template <class T>
T solved(const Eigen::VectorX<T>& x, const T& coupling) {
  Eigen::MatrixX<T> a = x.asDiagonal();
  a(0, 1) = a(1, 0) = coupling;
  const Eigen::VectorX<T> b = VectorXd::Unit(2, 0).cast<T>();
  return (a.llt().solve(b) + lg::solve(a, b)).sum() / 2;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(interop_eigen_nesting, Fixture)

// It is (y - c) / (x y - c^2), whose slope in c at 0 is -1 / (x y).
BOOST_AUTO_TEST_CASE(a_gradient_inside_a_gradient_goes_through_solves) {
  const auto slope_in_coupling = [](const Eigen::VectorX<Real>& x) {
    const auto inner = [&]<class T>(const std::array<T, 1>& c) {
      return solved<T>(x.cast<T>(), c[0]);
    };
    return lg::gradient(inner, std::array{Real(0)})[0];
  };
  CHECK_VALUES(lg::from_eigen(lg::gradient(slope_in_coupling, VectorXd{{2.0, 4.0}})),
               {1.0 / 16, 1.0 / 32});
}

BOOST_AUTO_TEST_CASE(matrices_of_enclosing_calls_mix_with_inner_ones) {
  const MatrixXd weights{{1.0, 2.0}, {0.0, 3.0}};
  // The inner gradient is 2 W^T W x + x, at x itself.
  const auto slopes = [&](const auto& x) {
    return lg::gradient([&](const auto& z) { return (weights * z).squaredNorm() + x.dot(z); }, x);
  };
  const VectorXd x{{1.0, -1.0}};
  CHECK_VALUES(lg::from_eigen(lg::jacobian(slopes, x)), {3, 4, 4, 27});
}

BOOST_AUTO_TEST_CASE(forward_mode_takes_fixed_sizes) {
  const auto turned = [](const auto& p) {
    return (p.cross(Eigen::Vector3d::UnitZ()) * p[2]).eval();
  };
  Eigen::Matrix3d jacobian;
  const Eigen::Vector3d y = lg::forward_jacobian(turned, Eigen::Vector3d(1, 2, 3), jacobian);
  CHECK_VALUES(lg::from_eigen(y), {6, -3, 0});
  CHECK_VALUES(lg::from_eigen(jacobian), {0, 3, 2, -3, 0, -1, 0, 0, 0});
}

BOOST_AUTO_TEST_CASE(a_tape_and_a_scan_take_matrices) {
  Eigen::MatrixX<Real> a = MatrixXd::Identity(2, 2).cast<Real>();
  lg::RealTape tape;
  tape.watch(a);
  const auto step = [](const auto& y, std::int64_t /*i*/, const auto& matrix) {
    return matrix * y;
  };
  tape.accumulate(lg::scan(step, VectorXd{{1.0, 2.0}}, 5, {}, a)[0]);
  CHECK_VALUES(lg::from_eigen(tape.adjoint(a)), {5, 10, 0, 0});
}

BOOST_AUTO_TEST_SUITE_END()
