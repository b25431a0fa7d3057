// QR factors, eigensystems and SVDs of one row-major matrix. Both dtypes are computed in f64.
// Signs are fixed, so that the results are continuous and the same on every instruction set.
#include <algorithm>
#include <cmath>
#include <limits>

#include <Eigen/Eigenvalues>
#include <Eigen/QR>

#include "cpu/isa/simd.hpp"

namespace leangrad::detail::isa {
namespace {

using Eigen::MatrixXd;

template <class T>
auto row_major(void* data, std::int64_t rows, std::int64_t columns) {
  return Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>::Map(
      static_cast<T*>(data), rows, columns);
}

// Replaces `a` with the first `columns` of Q, which may be more than it has, and returns R.
MatrixXd orthogonalise(MatrixXd& a, Eigen::Index columns) {
  // The reflections square their entries, so each column is first brought to size 1.
  const Eigen::RowVectorXd sizes =
      a.cwiseAbs().colwise().maxCoeff().cwiseMax(std::numeric_limits<double>::min());
  a.array().rowwise() /= sizes.array();
  const Eigen::HouseholderQR<MatrixXd> factors(a);
  MatrixXd r = factors.matrixQR().topRows(a.cols()).triangularView<Eigen::Upper>();
  a.setIdentity(a.rows(), columns);
  factors.householderQ().applyThisOnTheLeft(a);
  for (Eigen::Index j = 0; j < r.cols(); ++j) {
    r.col(j) *= sizes(j);
    if (!(r(j, j) < 0)) continue;
    a.col(j) *= -1;
    r.row(j).tail(r.cols() - j) *= -1;
  }
  return r;
}

// Replaces `a` with its eigenvectors, and returns its eigenvalues. Both are NaN if there are none.
Eigen::VectorXd diagonalise(MatrixXd& a) {
  a.triangularView<Eigen::StrictlyUpper>().setZero();
  Eigen::SelfAdjointEigenSolver<MatrixXd> solver;
  if (!a.allFinite() || solver.compute(a).info() != Eigen::Success) {
    return a.setConstant(std::numeric_limits<double>::quiet_NaN()).col(0);
  }
  a = solver.eigenvectors();
  for (auto column : a.colwise()) {
    if (column.maxCoeff() < -column.minCoeff()) column *= -1;
  }
  return solver.eigenvalues();
}

void rotate_columns(MatrixXd& a, Eigen::Index i, Eigen::Index j, double cosine, double sine) {
  double* x = &a(0, i);
  double* y = &a(0, j);
  for (Eigen::Index k = 0; k < a.rows(); ++k) {
    const double old = x[k];
    x[k] = cosine * old - sine * y[k];
    y[k] = sine * old + cosine * y[k];
  }
}

// A sweep of one-sided Jacobi, which makes each pair of columns of `a` orthogonal in turn, and
// rotates those of `v` alike. `a` has size 1. It says whether any pair needed that.
bool jacobi_sweep(MatrixXd& a, MatrixXd& v, Eigen::VectorXd& squares) {
  constexpr double epsilon = std::numeric_limits<double>::epsilon();
  constexpr double negligible = epsilon * epsilon * epsilon * epsilon;
  const double tolerance = 2 * epsilon * std::sqrt(static_cast<double>(a.rows()));
  bool has_rotated = false;
  for (Eigen::Index j = 0; j < a.cols(); ++j) {
    squares(j) = a.col(j).squaredNorm();
    for (Eigen::Index i = 0; i < j; ++i) {
      if (std::min(squares(i), squares(j)) < negligible) continue;
      const double overlap = a.col(i).dot(a.col(j));
      if (overlap * overlap <= tolerance * tolerance * squares(i) * squares(j)) continue;
      const double ratio = (squares(j) - squares(i)) / (2 * overlap);
      const double tangent = 1 / (ratio + std::copysign(std::sqrt(1 + ratio * ratio), ratio));
      const double cosine = 1 / std::sqrt(1 + tangent * tangent);
      rotate_columns(a, i, j, cosine, cosine * tangent);
      rotate_columns(v, i, j, cosine, cosine * tangent);
      squares(i) = a.col(i).squaredNorm();
      squares(j) = a.col(j).squaredNorm();
      has_rotated = true;
    }
  }
  return has_rotated;
}

// Replaces `a` with `columns` of U, and fills `s` and `v`. It says whether it succeeded.
// The eigenvectors of A^T A are V to half the digits or more, so they leave Jacobi few sweeps.
bool decompose(MatrixXd& a, Eigen::Index columns, Eigen::VectorXd& s, MatrixXd& v) {
  constexpr Eigen::Index most_unaided = 4;
  constexpr int most_sweeps = 100;
  if (!a.allFinite()) return false;
  const double size = std::ldexp(
      1.0, std::ilogb(std::max(a.cwiseAbs().maxCoeff(), std::numeric_limits<double>::min())));
  a /= size;
  v.setIdentity();
  if (a.cols() > most_unaided) {
    v.noalias() = -a.transpose() * a;
    diagonalise(v);
    a *= v;
  }
  for (int sweep = 0; jacobi_sweep(a, v, s); ++sweep) {
    if (sweep == most_sweeps) return false;
  }
  for (Eigen::Index j = 0; j < a.cols(); ++j) {
    const double largest = a.col(j).cwiseAbs().maxCoeff();
    s(j) = largest == 0 ? 0 : largest * (a.col(j) / largest).norm() * size;
  }
  for (Eigen::Index j = 0; j < a.cols(); ++j) {
    const Eigen::Index next = std::max_element(s.data() + j, s.data() + s.size()) - s.data();
    std::swap(s(j), s(next));
    a.col(j).swap(a.col(next));
    v.col(j).swap(v.col(next));
    if (!(v.col(j).maxCoeff() < -v.col(j).minCoeff())) continue;
    a.col(j) *= -1;
    v.col(j) *= -1;
  }
  orthogonalise(a, columns);  // This also gives a direction to each column of zeros.
  return true;
}

template <class T>
void qr(void* matrix, std::int64_t rows, std::int64_t columns, void* r) {
  MatrixXd a = row_major<T>(matrix, rows, columns).template cast<double>();
  row_major<T>(r, columns, columns) = orthogonalise(a, columns).cast<T>();
  row_major<T>(matrix, rows, columns) = a.cast<T>();
}

template <class T>
void eigh(void* matrix, std::int64_t n, void* values) {
  MatrixXd a = row_major<T>(matrix, n, n).template cast<double>();
  row_major<T>(values, n, 1) = diagonalise(a).cast<T>();
  row_major<T>(matrix, n, n) = a.cast<T>();
}

template <class T>
void svd(void* matrix, std::int64_t rows, std::int64_t columns, std::int64_t n, void* values,
         void* vh) {
  MatrixXd a = row_major<T>(matrix, rows, columns).leftCols(n).template cast<double>();
  Eigen::VectorXd s(n);
  MatrixXd v(n, n);
  if (!decompose(a, columns, s, v)) {
    constexpr double unknown = std::numeric_limits<double>::quiet_NaN();
    a.setConstant(rows, columns, unknown);
    s.setConstant(unknown);
    v.setConstant(unknown);
  }
  row_major<T>(matrix, rows, columns) = a.cast<T>();
  row_major<T>(values, n, 1) = s.cast<T>();
  row_major<T>(vh, n, n) = v.transpose().cast<T>();
}

}  // namespace

void add_orthogonal_factors(Kernels& kernels) {
  kernels.f32.qr = qr<float>;
  kernels.f64.qr = qr<double>;
  kernels.f32.eigh = eigh<float>;
  kernels.f64.eigh = eigh<double>;
  kernels.f32.svd = svd<float>;
  kernels.f64.svd = svd<double>;
}

}  // namespace leangrad::detail::isa
