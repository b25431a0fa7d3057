// Each decomposition is costly to compile, so each appears in one function, for Real alone.
// test/scalar/matrix_test.cpp covers the rules to second order.
#include <Eigen/SparseCore>
#include <leangrad/eigen.hpp>

#include "scalar/generic.hpp"

namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using Matrix = Eigen::MatrixX<Real>;
using Vector = Eigen::VectorX<Real>;
using Solver = Vector (*)(const Matrix& a, const Vector& b);

template <class T>
T energy(const Eigen::Matrix<T, Eigen::Dynamic, 1>& x) {
  return x.squaredNorm() * x[0];
}

Vector by_llt(const Matrix& a, const Vector& b) { return a.llt().solve(b); }
Vector by_ldlt(const Matrix& a, const Vector& b) { return a.ldlt().solve(b); }
Vector by_lu(const Matrix& a, const Vector& b) { return a.partialPivLu().solve(b); }
Vector by_rule(const Matrix& a, const Vector& b) { return lg::solve(a, b); }
Vector by_qr(const Matrix& a, const Vector& b) { return a.householderQr().solve(b); }

MatrixXd gradient_of(const std::function<Real(const Matrix&)>& f, const MatrixXd& x) {
  return lg::gradient(f, x);
}

Tensor tensor_of(const MatrixXd& x) { return lg::from_eigen(x); }

// For the sum of x = A^-1 b, db is A^-T 1 and dA is -db x^T.
void check_solver(Solver solve, const Tensor& a, const Tensor& b, bool reads_one_triangle) {
  const std::int64_t n = b.size(0);
  const Tensor db = lg::solve(lg::transpose(a), lg::ones({n, 1}));
  Tensor da = -lg::matmul(db, lg::transpose(lg::solve(a, b)));
  if (reads_one_triangle) da = lg::tril(da) + lg::tril(lg::transpose(da), -1);
  const auto f = [&](const Matrix& x) { return solve(x.leftCols(n), x.col(n)).sum(); };
  CHECK_AGREES(tensor_of(gradient_of(f, lg::to_eigen(lg::cat({a, b}, 1)))), lg::cat({da, db}, 1));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(interop_eigen, Fixture)

BOOST_AUTO_TEST_CASE(existing_code_has_every_transform) {
  const auto f = [](const auto& x) { return energy(x); };
  const VectorXd x{{1.0, 2.0}};
  VectorXd gradient;
  BOOST_CHECK_EQUAL(lg::gradient(f, x, gradient), 5);
  CHECK_VALUES(lg::from_eigen(gradient), {7, 4});
  CHECK_VALUES(tensor_of(lg::hessian(f, x)), {6, 4, 4, 2});
  CHECK_VALUES(lg::from_eigen(lg::hvp(f, x, x)), {14, 8});

  const auto on_tensors = [&](const Tensor& t) { return lg::apply_scalar(f, t); };
  CHECK_VALUES(lg::hessian(on_tensors)(lg::from_eigen(x)), {6, 4, 4, 2});
  const Tensor outer = lg::apply_scalar(
      [](const Vector& z) { return Matrix(z * Eigen::RowVector3d(1, 2, 3)); }, lg::from_eigen(x));
  CHECK_AGREES(outer, lg::tensor({{1, 2, 3}, {2, 4, 6}}));
}

BOOST_AUTO_TEST_CASE(fixed_sizes_mix_with_double) {
  const Eigen::Matrix2d turn{{0, -1}, {1, 0}};
  const auto f = [&](const Eigen::Vector2<Real>& x) -> Eigen::Vector2<Real> {
    return x[0] * (turn * x) + 2 * x - turn.col(0);
  };
  Eigen::Matrix2d jacobian;
  CHECK_VALUES(lg::from_eigen(lg::jacobian(f, Eigen::Vector2d(3, 5), jacobian)), {-9, 18});
  CHECK_VALUES(lg::from_eigen(jacobian), {-3, -3, 6, 2});
  CHECK_THROWS(ShapeError, "jacobian: the Jacobian must be 2 x 2, got 3 x 3",
               lg::jacobian(f, Eigen::Vector2d(3, 5), Eigen::Matrix3d()));
}

BOOST_AUTO_TEST_CASE(overwriting_a_vector_does_not_change_its_past) {
  const auto f = [](const Matrix& x) {
    Vector v = x;
    const auto head = v.head(2);
    Real s = 0;
    s += head.transpose() * head;
    v.setConstant(9);
    BOOST_CHECK_EQUAL(s, 13);
    return s;
  };
  CHECK_VALUES(tensor_of(gradient_of(f, VectorXd{{2.0, 3.0, 4.0}})), {4, 6, 0});
}

BOOST_AUTO_TEST_CASE(a_zero_right_hand_side_keeps_its_derivative) {
  const MatrixXd a{{4, 1}, {1, 3}};
  CHECK_VALUES(lg::from_eigen(lg::solve(a, VectorXd{{6.0, 7.0}})), {1, 2});
  for (const Solver solve : {by_llt, by_ldlt, by_lu, by_rule, by_qr}) {
    const auto f = [&](const Matrix& b) { return solve(a.cast<Real>(), b).sum(); };
    CHECK_VALUES(tensor_of(gradient_of(f, VectorXd::Zero(2))),
                 {0.18181818181818182, 0.27272727272727273});
  }
}

BOOST_AUTO_TEST_CASE(decompositions_have_their_closed_forms_at_zeros_too) {
  for (const std::int64_t n : {1, 3, 24}) {
    const Tensor b = lg::randn(rng, {n, 1});
    const Tensor noise = lg::randn(rng, {n, n}) / (4.0 * static_cast<double>(n));
    const Tensor diagonal = lg::diag(lg::linspace(1, 2, n));
    for (const Tensor& a : {diagonal + noise + lg::transpose(noise), diagonal}) {
      for (const Solver solve : {by_llt, by_ldlt}) check_solver(solve, a, b, true);
      for (const Solver solve : {by_lu, by_rule, by_qr}) {
        check_solver(solve, a, b, false);
        check_solver(solve, lg::flip(a, 0), b, false);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(large_products_and_solves_are_matrix_rules) {
  constexpr std::int64_t n = 64;
  const Tensor a = lg::randn(rng, {n, n}) + 20 * lg::eye(n);
  const MatrixXd data = lg::to_eigen(a);
  const auto f = [&](const Matrix& x) {
    const Matrix square = x * x;
    const Matrix scaled = x(0, 0) * data * x.transpose();
    const Real y = square.trace() + scaled.trace() + by_lu(x, x.col(0)).sum();
    // Seven operands take 20 bytes an element, and the norm that Eigen's LU computes takes 24.
    BOOST_CHECK_LT(lg::stream_memory().logical_bytes, (7 * 20 + 24) * n * n + 256 * n);
    return y;
  };
  const auto same = [&](const Tensor& x) {
    return lg::sum(x * lg::transpose(x)) + x[0][0] * lg::sum(a * x);
  };
  CHECK_AGREES(tensor_of(gradient_of(f, data)), lg::grad(same)(a));
}

BOOST_AUTO_TEST_CASE(sparse_products_and_solves_keep_their_zeros) {
  Eigen::SparseMatrix<double> data(2, 2);
  data.insert(0, 0) = 2;
  data.insert(1, 0) = 1;
  data.insert(1, 1) = 4;
  const auto f = [&](const Matrix& x) {
    Eigen::SparseMatrix<Real> a = data.cast<Real>();
    Vector solved = x;
    a.triangularView<Eigen::Lower>().solveInPlace(solved);
    a.coeffRef(1, 0) = x(0);
    return solved.sum() + Vector(data * solved).sum() + Vector(a * Vector::Ones(2)).sum();
  };
  CHECK_VALUES(tensor_of(gradient_of(f, VectorXd::Zero(2))), {2.375, 1.25});
}

BOOST_AUTO_TEST_CASE(a_large_sparse_product_stays_on_its_thread) {
  constexpr Eigen::Index n = 30'000;
  Eigen::SparseMatrix<double, Eigen::RowMajor> identity(n, n);
  identity.setIdentity();
  const auto f = [&](const Matrix& x) { return Matrix(identity * x).sum(); };
  BOOST_CHECK_EQUAL(gradient_of(f, VectorXd::Ones(n)).sum(), n);
}

BOOST_AUTO_TEST_CASE(a_reflection_does_not_depend_on_what_is_tracked) {
  const MatrixXd a{{2, 1}, {0, 3}};
  const auto corner = [](const Matrix& x) { return x.householderQr().matrixQR()(0, 0); };
  BOOST_CHECK_EQUAL(corner(a.cast<Real>()), -2);
  CHECK_VALUES(tensor_of(gradient_of(corner, a)), {-1, 0, 0, 0});
}

BOOST_AUTO_TEST_CASE(from_eigen_copies_or_takes_over) {
  const Tensor expected = lg::tensor({{1, 2, 3}, {4, 5, 6}});
  MatrixXd by_columns{{1, 2, 3}, {4, 5, 6}};
  Eigen::Matrix<double, 2, Eigen::Dynamic, Eigen::RowMajor> by_rows = by_columns;
  const Tensor copy = lg::from_eigen(by_columns);
  CHECK_AGREES(lg::from_eigen(by_columns.rightCols(2)), lg::slice(expected, 1, 1, 3));
  CHECK_AGREES(lg::from_eigen(by_columns.row(1)), expected[1]);
  CHECK_VALUES(lg::from_eigen(Eigen::Map<VectorXd>(by_columns.data(), 2)), {1, 4});

  const std::array<const double*, 2> buffers = {by_columns.data(), by_rows.data()};
  const std::array taken = {lg::from_eigen(std::move(by_columns)),
                            lg::from_eigen(std::move(by_rows))};
  for (std::size_t i = 0; i < taken.size(); ++i) {
    CHECK_AGREES(taken[i], expected);
    BOOST_CHECK(lg::map_eigen(taken[i]).data() == buffers[i] &&
                lg::map_eigen(copy).data() != buffers[i]);
  }
  CHECK_AGREES(copy, expected);
  BOOST_CHECK(lg::from_eigen(Eigen::Vector2i(1, 2)).dtype() == lg::i64);
  BOOST_CHECK_EQUAL(lg::from_eigen(MatrixXd(0, 3)).shape(), (Shape{0, 3}));
}

BOOST_AUTO_TEST_CASE(to_eigen_reads_any_layout) {
  const Tensor m = lg::tensor({{1, 2, 3}, {4, 5, 6}});
  for (const Tensor& x : {m, lg::transpose(m), lg::flip(m, 1), lg::expand(m[0], {2, 3})}) {
    CHECK_AGREES(tensor_of(lg::to_eigen<double>(x)), x);
    CHECK_AGREES(tensor_of(lg::map_eigen(x)), x);
    CHECK_AGREES(lg::from_eigen(lg::to_eigen<float, Eigen::RowMajor>(x)).to(lg::f64), x);
  }
  const VectorXd row = lg::to_eigen<double>(m[1]);
  CHECK_VALUES(lg::from_eigen(row), {4, 5, 6});
  CHECK_THROWS(ShapeError, "to_eigen: the rank must be at most 2",
               lg::to_eigen(lg::ones({1, 2, 3})));
  CHECK_THROWS(TypeError, "map_eigen: the dtype must be f32, got f64", lg::map_eigen<float>(m));
}

BOOST_AUTO_TEST_SUITE_END()
