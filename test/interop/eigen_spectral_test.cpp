#include "interop/eigen_solvers.hpp"

namespace {

using Eigen::MatrixX;

template <class T>
using Eigh = Eigen::SelfAdjointEigenSolver<MatrixX<T>>;

template <class T>
Eigh<T> eigh_of(const std::vector<T>& x) {
  const MatrixX<T> a = reshaped(x, 3, 3);
  return Eigh<T>((a + a.transpose()) * 0.5);
}

template <class T>
Eigen::JacobiSVD<MatrixX<T>> svd_of(const std::vector<T>& x, int rows = 3, int columns = 3,
                                    bool is_full = false) {
  return Eigen::JacobiSVD<MatrixX<T>>(reshaped(x, rows, columns),
                                      is_full ? Eigen::ComputeFullU | Eigen::ComputeFullV
                                              : Eigen::ComputeThinU | Eigen::ComputeThinV);
}

template <class T>
T of_whole_eigensystem(const std::vector<T>& x) {
  const Eigh<T> solver(reshaped(x, 3, 3));
  return weighted(solver.eigenvalues()) + weighted(solver.eigenvectors().cwiseAbs2());
}

template <class T>
T of_whole_svd(const std::vector<T>& x, int rows, int columns, bool is_full = false) {
  const auto svd = svd_of(x, rows, columns, is_full);
  return weighted(svd.singularValues()) + weighted(svd.matrixU().cwiseAbs2()) +
         weighted(svd.matrixV().cwiseAbs2());
}

template <class T>
MatrixX<T> polar_factor(const std::vector<T>& x, int rows = 3, int columns = 3) {
  const auto svd = svd_of(x, rows, columns);
  return svd.matrixU() * svd.matrixV().transpose();
}

template <class T>
MatrixX<T> logarithm_by_vectors(const std::vector<T>& x) {
  const Eigh<T> solver = eigh_of(x);
  return solver.eigenvectors() * solver.eigenvalues().array().log().matrix().asDiagonal() *
         solver.eigenvectors().transpose();
}

template <class T>
T of_pseudoinverse(const std::vector<T>& x, int rows, int columns, double threshold = 1e-12) {
  auto svd = svd_of(x, rows, columns);
  svd.setThreshold(threshold);
  return weighted(MatrixX<T>(svd.solve(reshaped(x, rows, 2).array().cos().matrix().eval())));
}

// The target is the corners of a cube, moved by x.
template <class T>
T of_alignment(const std::vector<T>& x, double depth, bool with_scaling) {
  MatrixX<T> source(3, 8);
  for (int k = 0; k < 8; ++k) source.col(k) << T(k & 1), T(k >> 1 & 1), T(depth * (k >> 2));
  MatrixX<T> target = source;
  target.leftCols(3) += reshaped(x, 3, 3);
  source(2, 7) += x[0];
  return weighted(Eigen::umeyama(source, target, with_scaling));
}

template <class T>
T of_modes(const std::vector<T>& x) {
  const Eigen::GeneralizedSelfAdjointEigenSolver<MatrixX<T>> solver(reshaped(x, 3, 3), mass_of(x));
  return weighted(solver.eigenvalues()) + weighted(solver.eigenvectors().cwiseAbs2());
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(interop_eigen_spectral, Fixture)

BOOST_AUTO_TEST_CASE(distinct_values_have_two_derivatives_also_on_a_diagonal) {
  for (const Numbers& x : {random_numbers(rng, 9), diagonal_3}) {
    BOOST_CHECK(has_two_derivatives(GENERIC(of_whole_eigensystem(x)), x));
    BOOST_CHECK(has_two_derivatives(GENERIC(of_whole_svd(x, 3, 3)), x));
    BOOST_CHECK(has_two_derivatives(GENERIC(of_modes(x)), x));
  }
}

BOOST_AUTO_TEST_CASE(oblong_matrices_have_two_derivatives) {
  const Numbers x = random_numbers(rng, 12);
  BOOST_CHECK(has_two_derivatives(GENERIC(of_whole_svd(x, 4, 3)), x));
  BOOST_CHECK(has_two_derivatives(GENERIC(of_whole_svd(x, 2, 6)), x));
  BOOST_CHECK(has_two_derivatives(GENERIC(of_whole_svd(x, 3, 4, true)), x));
  BOOST_CHECK(has_two_derivatives(
      GENERIC(weighted(projector(svd_of(x, 5, 2, true).matrixU().rightCols(3)))), x));
}

BOOST_AUTO_TEST_CASE(the_polar_factor_is_right_for_aligned_clouds) {
  const Numbers symmetric{3, 0.2, 0.5, 0.2, 2, 0.1, 0.5, 0.1, 1};
  CHECK_VALUES(slopes_at(GENERIC(polar_factor(x)(0, 1)), symmetric)[1], {0.20357446808510626});
  for (const Numbers& x : {symmetric, identity_3, tied_pair}) {
    BOOST_CHECK(has_two_derivatives(GENERIC(weighted(polar_factor(x))), x));
  }
  BOOST_CHECK(has_two_derivatives(GENERIC(weighted(polar_factor(x, 3, 2))), {1, 0, 0, 1, 0, 0}));
}

BOOST_AUTO_TEST_CASE(a_tie_is_harmless_if_only_its_values_or_only_its_span_is_used) {
  const Generic of_values = GENERIC(eigh_of(x).eigenvalues().array().log().sum());
  const Generic of_singular_values = GENERIC(svd_of(x).singularValues().array().exp().sum());
  for (const Numbers& x : {identity_3, tied_pair}) {
    BOOST_CHECK(has_two_derivatives(of_values, x));
    BOOST_CHECK(has_two_derivatives(of_singular_values, x));
  }
  BOOST_CHECK(has_two_derivatives(
      GENERIC(weighted(projector(eigh_of(x).eigenvectors().leftCols(2)))), tied_pair));

  const Generic of_values_and_another_vector([](const auto& x) {
    const auto solver = eigh_of(x);
    return solver.eigenvalues().squaredNorm() * weighted(projector(solver.eigenvectors().col(2)));
  });
  BOOST_CHECK(has_two_derivatives(of_values_and_another_vector, tied_pair));
}

BOOST_AUTO_TEST_CASE(singular_values_of_zero_are_a_tie_too) {
  const Generic null_vector = GENERIC(weighted(projector(svd_of(x, 3, 2).matrixV().col(1))));
  for (const Numbers& x : {Numbers{1, 2, 2, 4, 3, 6}, {1, 0, 0, 0, 0, 0}, {1, 0, 0, 1e-12, 0, 0}}) {
    BOOST_CHECK(has_two_derivatives(null_vector, x));
  }
  for (const Numbers& x : {Numbers{1, 2, 2, 4, 3, 6}, {1, 0, 0, 0, 0, 0}, Numbers(6, 0.0)}) {
    CHECK_AGREES(matrix_of(lg::hessian(GENERIC(svd_of(x, 3, 2).singularValues().squaredNorm()), x)),
                 2 * lg::eye(6));
  }
}

// Beside 1e14, the values 1 and 3 count as tied. The sum of their logarithms has curvature -1 in
// the first entry.
BOOST_AUTO_TEST_CASE(values_that_are_only_small_beside_the_largest_are_not_mixed) {
  const Generic f = GENERIC(eigh_of(x).eigenvalues().head(2).array().log().sum());
  const Numbers x{1, 0, 0, 0, 3, 0, 0, 0, 1e14};
  CHECK_VALUES(slopes_at(f, x), {1, 0, 0, 0, 1.0 / 3, 0, 0, 0, 0});
  const Tensor curvature = matrix_of(lg::hessian(f, x));
  CHECK_VALUES(curvature[0][0], {-1});
  CHECK_VALUES(curvature[1][1], {not_a_number});
}

BOOST_AUTO_TEST_CASE(any_other_use_of_a_tie_is_nan) {
  BOOST_TEST(has_nan(slopes_at(GENERIC(weighted(logarithm_by_vectors(x))), tied_pair)));
  BOOST_TEST(has_nan(slopes_at(GENERIC(weighted(eigh_of(x).eigenvectors())), tied_pair)));
  BOOST_TEST(has_nan(slopes_at(GENERIC(of_whole_svd(x, 3, 3)), identity_3)));
  BOOST_TEST(has_nan(slopes_at(GENERIC(weighted(polar_factor(x, 3, 2))), {1, 2, 2, 4, 3, 6})));
  BOOST_TEST(has_nan(slopes_at(GENERIC(svd_of(x, 4, 2, true).matrixU()(0, 3)), turning)));
  BOOST_TEST(has_nan(matrix_of(lg::hessian(GENERIC(eigh_of(x).eigenvalues()[0]), tied_pair))));

  const Tensor curvature =
      matrix_of(lg::hessian(GENERIC(weighted(logarithm_by_vectors(x))), tied_pair));
  BOOST_TEST(lg::all(lg::isnan(curvature)).item<bool>());

  // Here every cotangent is zero, though the slope is not.
  BOOST_TEST(has_nan(slopes_at(GENERIC(logarithm_by_vectors(x)(0, 1)), identity_3)));
  const auto along = [](auto t) {
    return logarithm_by_vectors(std::vector<decltype(t)>{1, t, 0, t, 1, 0, 0, 0, 1})(0, 1);
  };
  CHECK_THROWS(LinalgError, "vectors of tied", lg::derivative(along, 0.0));
}

// The entry (0, 1) of the identity's logarithm gives its values and vectors cotangents of zero.
BOOST_AUTO_TEST_CASE(a_tie_is_seen_from_another_stream_or_past_a_mark) {
  using Reals = std::vector<Real>;
  const auto factors = [](const Reals& x) {
    const Eigh<Real> solver = eigh_of(x);
    Reals all(solver.eigenvectors().data(), solver.eigenvectors().data() + 9);
    std::copy_n(solver.eigenvalues().data(), 3, std::back_inserter(all));
    return all;
  };
  const auto entry = [](const auto& y) {
    return y[0] * log(y[9]) * y[1] + y[3] * log(y[10]) * y[4] + y[6] * log(y[11]) * y[7];
  };
  const auto step = [&](const Reals& /*state*/, std::int64_t /*i*/, const Reals& x) {
    return factors(x);
  };
  const std::vector<std::function<Real(const Reals&)>> reruns{
      [&](const Reals& x) { return entry(lg::checkpoint(factors)(x)); },
      [&](const Reals& x) { return entry(lg::scan(step, Numbers(12), 1, {}, x)); }};
  for (const auto& f : reruns) BOOST_TEST(std::isnan(lg::gradient(f, identity_3)[1]));

  const auto among_tensors = [&](const Tensor& x) {
    return entry(lg::apply_scalar<std::vector>(factors, x));
  };
  BOOST_TEST(has_nan(lg::grad(among_tensors)(lg::tensor(identity_3))));

  Reals x(identity_3.begin(), identity_3.end());
  lg::RealTape tape;
  tape.watch(x);
  const Reals y = factors(x);
  const auto mark = tape.mark();
  tape.accumulate(entry(y), mark);
  BOOST_TEST(std::isnan(tape.adjoint(x[1])));
}

BOOST_AUTO_TEST_CASE(each_row_of_a_jacobian_has_its_own_use_of_a_tie) {
  const auto f = [](const std::vector<Real>& x) {
    const Eigh<Real> solver = eigh_of(x);
    return std::array{solver.eigenvalues().sum(), projector(solver.eigenvectors()).trace(),
                      logarithm_by_vectors(x)(0, 1)};
  };
  const Tensor rows = matrix_of(lg::jacobian(f, identity_3));
  CHECK_VALUES(rows[0], identity_3);
  CHECK_VALUES(rows[1], Numbers(9, 0.0));
  BOOST_TEST(has_nan(rows[2]));

  // This checker also asks for a product with the Jacobian.
  LEANGRAD_CHECK_GRADIENT([](const std::vector<Real>& x) { return polar_factor(x); }, identity_3);
}

BOOST_AUTO_TEST_CASE(functions_of_a_matrix_are_right_at_ties) {
  const Generic of_root([](const auto& x) {
    return eigh_of(x)
        .operatorSqrt()
        .cwiseProduct(Eigen::Matrix3d{{1, 2, 0}, {2, -1, 3}, {0, 3, 4}})
        .sum();
  });
  CHECK_VALUES(slopes_at(of_root, tied_pair)[0], {0.2398608227085658});
  for (const Numbers& x : {identity_3, tied_pair, diagonal_3}) {
    BOOST_CHECK(has_two_derivatives(of_root, x));
    BOOST_CHECK(has_two_derivatives(GENERIC(weighted(eigh_of(x).operatorInverseSqrt())), x));
    BOOST_CHECK(has_two_derivatives(GENERIC(of_pseudoinverse(x, 3, 3)), x));
  }
}

BOOST_AUTO_TEST_CASE(an_svd_solves_at_any_rank) {
  const Numbers x = random_numbers(rng, 12);
  BOOST_CHECK(has_two_derivatives(GENERIC(of_pseudoinverse(x, 4, 3)), x));
  BOOST_CHECK(has_two_derivatives(GENERIC(of_pseudoinverse(x, 2, 6)), x));
  BOOST_CHECK(has_two_derivatives(GENERIC(of_pseudoinverse(x, 3, 2, 0.01)), {1, 1, 2, 2, 3, 3}));
  BOOST_CHECK(has_two_derivatives(GENERIC(of_pseudoinverse(x, 3, 3, 0.6)), tied_pair));

  // Scaling an equation changes no solution of a wide system.
  const auto slopes_with = [&](double scale) {
    const auto f = [&](std::vector<Real> z) {
      for (int j = 3; j < 6; ++j) z[j] *= scale;
      const MatrixX<Real> b = Eigen::Vector2d(1, scale).cast<Real>();
      return weighted(MatrixX<Real>(svd_of(z, 2, 3).solve(b)));
    };
    return lg::tensor(lg::gradient(f, x));
  };
  CHECK_AGREES(slopes_with(1e-8), slopes_with(1), 1e-6);
}

BOOST_AUTO_TEST_CASE(umeyama_is_right_for_round_and_flat_clouds) {
  for (const Numbers& x : {Numbers(9, 0.0), (0.2 * lg::randn(rng, {9})).to_vector<double>()}) {
    BOOST_CHECK(has_two_derivatives(GENERIC(of_alignment(x, 1, true)), x));
    BOOST_CHECK(has_two_derivatives(GENERIC(of_alignment(x, 0, false)), x));
  }
}

BOOST_AUTO_TEST_CASE(the_other_ways_in_agree) {
  const Numbers x = random_numbers(rng, 9);
  const Generic direct([]<class T>(const std::vector<T>& z) {
    Eigen::SelfAdjointEigenSolver<Eigen::Matrix3<T>> solver;
    solver.computeDirect(reshaped(z, 3, 3));
    return weighted(solver.eigenvalues()) + weighted(solver.eigenvectors());
  });
  BOOST_CHECK(has_gradient(direct, x));
  const Generic tridiagonal([]<class T>(const std::vector<T>& z) {
    const MatrixX<T> a = reshaped(z, 3, 3);
    return weighted(Eigh<T>().computeFromTridiagonal(a.col(0), a.col(1).head(2)).eigenvectors());
  });
  BOOST_CHECK(has_gradient(tridiagonal, x));
  BOOST_CHECK(has_two_derivatives(GENERIC(reshaped(x, 3, 3).operatorNorm()), x));
}

// The third derivative of the root of diag(4 + t, 9) is 3/8 of 4^(-5/2).
BOOST_AUTO_TEST_CASE(higher_orders_follow) {
  const auto root = [](auto t) {
    MatrixX<decltype(t)> a(2, 2);
    a << 4 + t, 0, 0, 9;
    return Eigh<decltype(t)>(a).operatorSqrt()(0, 0);
  };
  const auto slope = [&](auto t) { return lg::derivative(root, t); };
  const auto curvature = [&](auto t) { return lg::derivative(slope, t); };
  CHECK_VALUES(lg::scalar(lg::derivative(curvature, 0.0)), {3.0 / 256});
}

BOOST_AUTO_TEST_CASE(a_decomposition_keeps_its_factors_and_a_link_for_each_entry) {
  constexpr std::size_t n = 8;
  constexpr std::size_t triangle = n * (n + 1) / 2;
  const Numbers x = random_numbers(rng, 2 * n * n);
  const auto check = [&](const char* name, std::size_t links, std::size_t kept, auto f) {
    const lg::MemoryRow row = rule_memory(name, f, x);
    BOOST_TEST(row.entries == 1);
    BOOST_TEST(row.saved_bytes == links * link_bytes + kept * 8);
    BOOST_TEST(row.closure_bytes < 8 * n * n + 400);
  };
  check("SelfAdjointEigenSolver", triangle, n + n * n,
        [&](const auto& z) { return Eigh<Real>(reshaped(z, n, n)).eigenvalues()[0]; });
  check("SVD", 2 * n * n, n + 3 * n * n,
        [&](const auto& z) { return svd_of(z, n, 2 * n).singularValues()[0]; });
  check("matrix root", triangle, n * n, [&](const auto& z) {
    return Eigh<Real>(projector(reshaped(z, n, n))).operatorSqrt()(0, 0);
  });
  check("nearest rotation", n * n, n * n, [&](const auto& z) {
    return Eigen::umeyama(reshaped(z, n, 2 * n), MatrixX<Real>(reshaped(z, 2 * n, n).transpose()))(
        0, 0);
  });
}

// Beyond 16 columns it divides. The slopes of the sum of the values are the polar factor.
BOOST_AUTO_TEST_CASE(divide_and_conquer_has_the_same_rule) {
  const auto nuclear_norm = [](const std::vector<Real>& x) {
    return Eigen::BDCSVD<MatrixX<Real>>(reshaped(x, 20, 18)).singularValues().sum();
  };
  const Numbers x = random_numbers(rng, 360);
  CHECK_AGREES(lg::tensor(lg::gradient(nuclear_norm, x), {20, 18}),
               lg::polar(lg::tensor(x, {20, 18})).u, 1e-10);
}

BOOST_AUTO_TEST_CASE(the_tape_of_an_svds_solve_grows_as_the_matrix_does) {
  for (const auto& [rows, columns] : {std::pair(40, 40), std::pair(60, 20), std::pair(20, 60)}) {
    const auto f = [m = rows, n = columns](const std::vector<Real>& x) {
      const MatrixX<Real> solution = svd_of(x, m, n).solve(reshaped(x, m, 1));
      BOOST_TEST(lg::stream_memory().logical_bytes < 160 * x.size());
      return solution(0, 0);
    };
    lg::gradient(f, random_numbers(rng, rows * columns));
  }
}

BOOST_AUTO_TEST_CASE(bad_input_is_reported) {
  CHECK_THROWS(ShapeError, "must be square, got 2 x 3", Eigh<Real>(MatrixX<Real>::Ones(2, 3)));
  CHECK_THROWS(LinalgError, "have not been computed",
               Eigh<Real>(MatrixX<Real>::Ones(2, 2), Eigen::EigenvaluesOnly).eigenvectors());
  Numbers x = diagonal_3;
  x[4] = not_a_number;
  BOOST_TEST(has_nan(slopes_at(GENERIC(eigh_of(x).eigenvalues()[0]), x)));
  BOOST_TEST(has_nan(slopes_at(GENERIC(svd_of(x).singularValues()[0]), x)));
}

BOOST_AUTO_TEST_SUITE_END()
