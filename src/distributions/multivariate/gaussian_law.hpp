// What the normal distributions of vectors share.
#pragma once

#include "distributions/base/joint_law.hpp"

namespace leangrad::detail {

/// How a covariance measures vectors.
struct Metric {
  Shape batch;
  /// A linear map of columns, after which their squared lengths are Mahalanobis's.
  std::function<Tensor(const Tensor& columns)> whiten;
  Tensor log_volume;   // Of the covariance's root determinant.
  Tensor factor = {};  // The lower triangle that `whiten` solves with, if it has one.

  /// The squared distances between vectors. Those that are not `counted` are harmless.
  Tensor between(const Tensor& a, const Tensor& b, const Tensor& counted = {}) const;
};

/// Whether many vectors meet many others under few metrics, as in a mixture with one covariance.
bool is_outer(const Tensor& a, const Tensor& b, const Shape& metrics);

/// Its first parameter is the mean.
class GaussianLaw : public JointLaw {
 public:
  Region support() const final { return constraints::real_vector.region(); }
  bool has_rsample() const noexcept final { return true; }

  /// The lower Cholesky factor of the covariance.
  virtual Tensor factor(const Tensors& p) const = 0;
  virtual Metric metric(const Tensors& p) const = 0;
  using JointLaw::variance;

 protected:
  using JointLaw::JointLaw;

  /// The logarithm of the normalising constant, given that of the covariance's root determinant.
  Tensor log_normaliser(const Tensor& log_volume) const;
  Tensor terms(const Tensor& x, const Tensor& logs, const Tensors& p,
               const Tensor& counted) const final;
  Tensor entropy(const Tensors& p) const final;
  Tensor mean(const Tensors& p) const final { return p[0]; }
};

/// The logarithms of the determinants of triangles.
Tensor log_volume_of(const Tensor& factor);

/// `factor^-1 x`, for columns `x`.
Tensor whitened(const Tensor& factor, const Tensor& x);

/// The squared lengths of `a - b` over its last two axes. The difference is never stored.
Tensor squared_distance(const Tensor& a, const Operand& b = 0.0);

}  // namespace leangrad::detail
