// QR factors and eigensystems of one row-major matrix, by Eigen. Both dtypes are computed in f64.
// Signs are fixed, so that the results are continuous and the same on every instruction set.
#include <algorithm>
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

// Replaces `a` with Q, and returns R.
MatrixXd orthogonalise(MatrixXd& a) {
  // The reflections square their entries, so each column is first brought to size 1.
  const Eigen::RowVectorXd sizes =
      a.cwiseAbs().colwise().maxCoeff().cwiseMax(std::numeric_limits<double>::min());
  a.array().rowwise() /= sizes.array();
  const Eigen::HouseholderQR<MatrixXd> factors(a);
  MatrixXd r = factors.matrixQR().topRows(a.cols()).triangularView<Eigen::Upper>();
  a.setIdentity();
  factors.householderQ().applyThisOnTheLeft(a);
  for (Eigen::Index j = 0; j < a.cols(); ++j) {
    r.col(j) *= sizes(j);
    if (!(r(j, j) < 0)) continue;
    a.col(j) *= -1;
    r.row(j).tail(a.cols() - j) *= -1;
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

template <class T>
void qr(void* matrix, std::int64_t rows, std::int64_t columns, void* r) {
  MatrixXd a = row_major<T>(matrix, rows, columns).template cast<double>();
  row_major<T>(r, columns, columns) = orthogonalise(a).cast<T>();
  row_major<T>(matrix, rows, columns) = a.cast<T>();
}

template <class T>
void eigh(void* matrix, std::int64_t n, void* values) {
  MatrixXd a = row_major<T>(matrix, n, n).template cast<double>();
  row_major<T>(values, n, 1) = diagonalise(a).cast<T>();
  row_major<T>(matrix, n, n) = a.cast<T>();
}

}  // namespace

void add_orthogonal_factors(Kernels& kernels) {
  kernels.f32.qr = qr<float>;
  kernels.f64.qr = qr<double>;
  kernels.f32.eigh = eigh<float>;
  kernels.f64.eigh = eigh<double>;
}

}  // namespace leangrad::detail::isa
