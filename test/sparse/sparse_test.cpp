#include <random>
#include <thread>

#include <leangrad/sparse.hpp>

#include "scalar/generic.hpp"

namespace {

using Sparse = Eigen::SparseMatrix<double>;
using Reals = std::vector<Real>;
using Outputs = std::function<Reals(const Reals&)>;
using Second = lg::reals::Taped<Real>;
using Loss = std::function<Second(const std::vector<Second>&)>;

Tensor dense(const Sparse& a) { return lg::from_eigen(Eigen::MatrixXd(a)); }

/// Whether this build colors with ColPack. Without it each column has a color of its own.
boost::unit_test::precondition with_colpack() {
  return boost::unit_test::precondition([](boost::unit_test::test_unit_id /*test*/) {
    return lg::SparseJacobian(Outputs(std::identity()), Numbers(2)).colors() == 1;
  });
}

/// Steps that each combine two earlier values. Some read the running total, or the first input.
struct RandomSteps {
  template <class T>
  std::vector<T> operator()(std::vector<T> values) const {
    std::mt19937 bits(seed);
    const std::size_t inputs = values.size();
    T total = 0;
    for (std::size_t step = 0; step < 2 * inputs; ++step) {
      const T a = values[bits() % values.size()];
      const T b = values[seed % 2 == 0 ? bits() % inputs : 0];
      const std::array choices{a * b, a - b, sin(a) + b, a > b ? a * a : cos(b), a / (2 + b * b)};
      values.push_back(choices[bits() % choices.size()]);
      total += values.back();
    }
    values.erase(values.begin(), values.begin() + static_cast<std::ptrdiff_t>(inputs));
    if (seed % 3 == 0) values.push_back(total);
    return values;
  }

  unsigned seed;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(sparse_derivatives, Fixture)

BOOST_AUTO_TEST_CASE(a_jacobian_has_its_closed_form) {
  const auto f = [](const auto& x, double scale) {
    return std::vector{x[1] - x[0], scale * x[2] * x[1], exp(x[3]), decltype(+x[0])(7)};
  };
  const lg::SparseJacobian jacobian(f, Eigen::Vector4d::Ones().eval(), 1.0);
  const Sparse at = jacobian(Numbers{1, 2, 3, 0}, 2.0);
  BOOST_TEST(at.nonZeros() == 5);
  CHECK_VALUES(dense(at), {-1, 1, 0, 0, 0, 6, 4, 0, 0, 0, 0, 1, 0, 0, 0, 0});
  CHECK_VALUES(dense(jacobian.pattern()), {1, 1, 0, 0, 0, 1, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0});
}

BOOST_AUTO_TEST_CASE(a_partial_that_happens_to_be_zero_stays_in_the_pattern) {
  const Outputs f = [](const Reals& x) {
    return Reals{cos(x[0]), pow(x[1], 2), x[0] * x[2], 0 * x[1]};
  };
  const Sparse at_zero = lg::SparseJacobian(f, Numbers(3))(Numbers(3));
  BOOST_TEST(at_zero.nonZeros() == 5);
  CHECK_VALUES(dense(at_zero), Numbers(12, 0.0));

  const auto lagrangian = [](const auto& x, const Numbers& lambda) {
    return lambda[0] * x[0] * x[1] + lambda[1] * sin(x[2]) + 3 * x[3];
  };
  const lg::SparseHessian hessian(lagrangian, Numbers(4), Numbers(2));
  CHECK_VALUES(dense(hessian.pattern()), {0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0});
  CHECK_VALUES(dense(hessian(Numbers{1, 2, 3, 4}, Numbers{5, 2})),
               {0, 5, 0, 0, 5, 0, 0, 0, 0, 0, -2 * std::sin(3), 0, 0, 0, 0, 0});
}

BOOST_AUTO_TEST_CASE(work_that_only_decides_a_branch_adds_no_entry) {
  const Loss f = [](const auto& x) { return sqrt(x[0] * x[1] + x[2]) > 1 ? x[0] * x[0] : x[1]; };
  BOOST_TEST(lg::SparseHessian(f, Numbers{1, 2, 3}).pattern().nonZeros() == 1);
}

BOOST_AUTO_TEST_CASE(a_large_product_keeps_its_blocks) {
  const Outputs f = [](const Reals& x) {
    const Eigen::MatrixX<Real> y =
        Eigen::MatrixXd::Ones(8, 8) * Eigen::MatrixX<Real>::Map(x.data(), 8, 20);
    return Reals(y.data(), y.data() + y.size());
  };
  BOOST_TEST(lg::SparseJacobian(f, Numbers(160)).pattern().nonZeros() == 20 * 64);
}

BOOST_AUTO_TEST_CASE(another_branch_extends_the_pattern) {
  const Outputs f = [](const Reals& x) { return Reals{x[0] > 0 ? x[1] : 1e-200 * x[2], x[2]}; };
  const lg::SparseJacobian jacobian(f, Numbers{1, 0, 0});
  CHECK_VALUES(dense(jacobian(Numbers{-1, 0, 0})), {0, 0, 1e-200, 0, 0, 1});
  CHECK_VALUES(dense(jacobian(Numbers{1, 0, 0})), {0, 1, 0, 0, 0, 1});
  BOOST_TEST(jacobian.pattern().nonZeros() == 3);

  // Both branches read the same inputs.
  const Loss g = [](const auto& x) { return x[0] > 0 ? 2 * x[0] + 3 * x[1] : x[0] * x[1]; };
  const lg::SparseHessian hessian(g, Numbers{1, 1});
  BOOST_TEST(hessian(Numbers{1, 1}).nonZeros() == 0);
  CHECK_VALUES(dense(hessian(Numbers{-1, 1})), {0, 1, 1, 0});
}

BOOST_AUTO_TEST_CASE(random_programs_agree_with_the_dense_derivatives) {
  for (unsigned seed = 0; seed < 18; ++seed) {
    const RandomSteps steps{seed};
    const auto loss = [&](const auto& x) {
      ElementOf<decltype(x)> total = 0;
      for (const auto& y : steps(x)) total += y * y;
      return total;
    };
    const Numbers start(3 + 4 * seed);
    const lg::SparseJacobian jacobian(Outputs(steps), start);
    const lg::SparseHessian hessian(Loss(loss), start);
    for (int trial = 0; trial < 2; ++trial) {
      const Numbers x = lg::rand(rng, {start.size()}).to_vector<double>();
      CHECK_AGREES(dense(jacobian(x)), matrix_of(lg::jacobian(steps, x)));
      const Sparse curvature = hessian(x);
      CHECK_AGREES(dense(curvature), matrix_of(lg::hessian(loss, x)));
      BOOST_TEST((curvature - Sparse(curvature.transpose())).norm() == 0);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_full_row_and_a_full_column_take_few_colors, *with_colpack()) {
  constexpr int n = 5000;
  const Numbers x(n, 2.0);
  const Outputs arrow = [](const Reals& z) {
    Reals y{0};
    for (int i = 1; i < n; ++i) {
      y[0] += z[i] * z[i];
      y.push_back(z[0] * z[i]);
    }
    return y;
  };
  const lg::SparseJacobian jacobian(arrow, x);
  BOOST_TEST(jacobian.colors() <= 3);
  BOOST_TEST(jacobian(x).nonZeros() == 3 * (n - 1));
  BOOST_TEST(jacobian(x).sum() == 8.0 * (n - 1));

  const Loss hub = [](const auto& z) {
    Second total = 0;
    for (int i = 1; i < n; ++i) total += z[0] * z[i] * z[i];
    return total;
  };
  const lg::SparseHessian hessian(hub, x);
  BOOST_TEST(hessian.colors() <= 3);
  BOOST_TEST(hessian(x).nonZeros() == 3 * (n - 1));
  BOOST_TEST(hessian(x).sum() == 12.0 * (n - 1));
  // An evaluation holds two streams and their adjoints, and nothing of the size of the matrix.
  BOOST_TEST(peak_bytes_of([&] { hessian(x); }) < 400 * n);

  // Ten sums of a tenth each, which all have the first input too.
  const Outputs sums = [](const Reals& z) {
    Reals y(10, z[0]);
    for (int i = 1; i < n; ++i) y[i % 10] += z[i];
    return y;
  };
  BOOST_TEST(lg::SparseJacobian(sums, x).colors() <= 10);
}

// The sum of the solution of ((a, c), (c, b)) z = (1, 1) is (a + b - 2 c) / (a b - c^2).
BOOST_AUTO_TEST_CASE(a_rule_has_its_part_in_both) {
  const auto f = []<class T>(const std::vector<T>& x) {
    Eigen::SparseMatrix<T> a(2, 2);
    a.insert(0, 0) = x[0];
    a.insert(1, 0) = x[2];
    a.insert(1, 1) = x[1];
    const Eigen::SimplicialLDLT<Eigen::SparseMatrix<T>> solver(a);
    return Eigen::VectorX<T>(solver.solve(Eigen::VectorX<T>::Ones(2))).sum() + x[3] * x[3];
  };
  const Generic closed =
      GENERIC((x[0] + x[1] - 2 * x[2]) / (x[0] * x[1] - x[2] * x[2]) + x[3] * x[3]);
  const Numbers x{3, 2, 0, 1};
  CHECK_AGREES(dense(lg::SparseJacobian(f, x)(x))[0], lg::tensor(lg::gradient(closed, x)));
  const Sparse curvature = lg::SparseHessian(f, x)(x);
  CHECK_AGREES(dense(curvature), matrix_of(lg::hessian(closed, x)));
  BOOST_TEST(curvature.nonZeros() == 10);
}

// A sweep forwards would lose the NaN of a tied vector in its product with a zero.
BOOST_AUTO_TEST_CASE(a_tie_is_right_or_nan) {
  const auto f = []<class T>(const std::vector<T>& x) {
    Eigen::MatrixX<T> a(2, 2);
    a << x[0], x[1], x[1], x[2];
    const Eigen::SelfAdjointEigenSolver<Eigen::MatrixX<T>> solver(a, Eigen::EigenvaluesOnly);
    return square(solver.eigenvalues()[0] - 1) + square(solver.eigenvalues()[1] - 1);
  };
  const lg::SparseHessian hessian(f, Numbers{3, 1, 2});
  CHECK_AGREES(dense(hessian(Numbers{3, 1, 2})), lg::diag(lg::tensor({2.0, 4.0, 2.0})));
  BOOST_TEST(std::isnan(hessian(Numbers{1, 0, 1}).coeff(1, 1)));
}

// Searches from its outputs would each go through the whole recurrence, until the lists are longer.
BOOST_AUTO_TEST_CASE(a_long_recurrence_in_many_parameters_has_its_pattern) {
  const Outputs f = [](const Reals& x) {
    Reals y;
    Real state = 0;
    for (int step = 0; step < 400; ++step) {
      state = state / 2 + x[step % 20];
      y.push_back(state + x[20]);
    }
    return y;
  };
  CHECK_AGREES(dense(lg::SparseJacobian(f, Numbers(22))(Numbers(22))),
               matrix_of(lg::jacobian(f, Numbers(22))));
}

BOOST_AUTO_TEST_CASE(threads_add_to_one_pattern) {
  const Outputs f = [](const Reals& x) { return Reals(2000, x[static_cast<int>(x[0])]); };
  const lg::SparseJacobian jacobian(f, Numbers(3));
  std::thread other([&] { jacobian(Numbers{1, 0, 0}); });
  jacobian(Numbers{2, 0, 0});
  other.join();
  BOOST_TEST(jacobian.pattern().nonZeros() == 3 * 2000);
}

BOOST_AUTO_TEST_CASE(an_infinite_slope_stays_in_its_own_entry) {
  const Outputs f = [](const Reals& x) { return Reals{sqrt(x[0]), 2 * x[1], x[1] + x[2]}; };
  CHECK_VALUES(dense(lg::SparseJacobian(f, Numbers(3))(Numbers(3))), {inf, 0, 0, 0, 2, 0, 0, 1, 1});
}

BOOST_AUTO_TEST_CASE(sizes_must_stay_and_may_be_zero) {
  const Outputs positives = [](Reals x) {
    std::erase_if(x, [](const Real& each) { return each <= 0; });
    return x;
  };
  const lg::SparseJacobian jacobian(positives, Numbers{1, 1});
  CHECK_THROWS(ShapeError, "SparseJacobian: the point must have 2", jacobian(Numbers(3)));
  CHECK_THROWS(ShapeError, "must give 2 values", jacobian(Numbers{1, -1}));
  BOOST_TEST(lg::SparseJacobian(positives, Numbers(2))(Numbers(2)).cols() == 2);
  BOOST_TEST(lg::SparseJacobian(positives, Numbers())(Numbers()).size() == 0);
}

BOOST_AUTO_TEST_SUITE_END()
