/// @file
/// Eigen's umeyama() for active numbers. Include leangrad/eigen.hpp.
#pragma once

#include <vector>

#include "leangrad/interop/solvers/svd.hpp"
#include "leangrad/interop/solvers/sylvester.hpp"

/// @cond
namespace leangrad::detail::solvers {

template <class T>
MatrixX<T> nearest_rotation(const MatrixX<T>& h) {
  const Index n = h.rows();
  const auto [u, singular_values, v, info] =
      plain_svd<DefaultJacobi, double>(plain_values(h), false);
  Eigen::VectorXd signs = Eigen::VectorXd::Ones(n);
  if (n > 0 && u.determinant() * v.determinant() < 0) signs[n - 1] = -1;
  const NearestRotation problem{{v, singular_values.cwiseProduct(signs), true}, n};
  const std::vector<double> values = listed<double>(times(scaled_columns(u, signs), adjoint_of(v)));
  const std::vector<T> rotation = implicit_outputs(problem, listed<T>(h), values, values.size());
  return PartReader<T>(rotation).template matrix<T>(n, n);
}

}  // namespace leangrad::detail::solvers

namespace Eigen {

// Eigen's own takes the rotation from singular vectors and the scale from their values, and so has
// no derivative for a cloud that is as wide as it is long.
template <class Source, class Target>
requires leangrad::detail::Active<typename Source::Scalar>
typename internal::umeyama_transform_matrix_type<Source, Target>::type umeyama(
    const MatrixBase<Source>& source, const MatrixBase<Target>& target, bool with_scaling = true) {
  using namespace leangrad::detail::solvers;
  using T = typename Source::Scalar;
  if (source.rows() != target.rows() || source.cols() != target.cols()) throw_unlike_clouds();
  MatrixX<T> from = source;
  MatrixX<T> to = target.template cast<T>();
  const VectorX<T> from_mean = from.rowwise().mean();
  const VectorX<T> to_mean = to.rowwise().mean();
  from.colwise() -= from_mean;
  to.colwise() -= to_mean;

  const MatrixX<T> covariance = times(to, adjoint_of(from));
  MatrixX<T> linear = nearest_rotation(covariance);
  if (with_scaling) linear *= linear.cwiseProduct(covariance).sum() / from.squaredNorm();

  const Index n = from.rows();
  MatrixX<T> transform = MatrixX<T>::Identity(n + 1, n + 1);
  transform.topLeftCorner(n, n) = linear;
  transform.col(n).head(n) = to_mean - times(linear, MatrixX<T>(from_mean));
  return transform;
}

}  // namespace Eigen
/// @endcond
