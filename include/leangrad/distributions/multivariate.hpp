/// @file
/// Continuous distributions of vectors and matrices.
#pragma once

#include "leangrad/distributions/distribution.hpp"

namespace leangrad::distributions {

/// The normal distribution of vectors. Each distinct matrix is factored once in each call.
///
/// A matrix that should be symmetric or triangular may miss that by 1e-4 of its diagonal.
class MultivariateNormal : public Distribution {
 public:
  /// With the mean `loc`, and a positive definite covariance.
  MultivariateNormal(const Operand& loc, const Tensor& covariance_matrix);
  /// The same.
  static MultivariateNormal from_covariance_matrix(const Operand& loc,
                                                   const Tensor& covariance_matrix) {
    return {loc, covariance_matrix};
  }
  /// With the inverse of the covariance.
  static MultivariateNormal from_precision_matrix(const Operand& loc,
                                                  const Tensor& precision_matrix);
  /// With the lower Cholesky factor of the covariance.
  static MultivariateNormal from_scale_tril(const Operand& loc, const Tensor& scale_tril);

  /// Short for from_covariance_matrix().
  static MultivariateNormal from_covariance(const Operand& loc, const Tensor& matrix) {
    return {loc, matrix};
  }
  /// Short for from_precision_matrix().
  static MultivariateNormal from_precision(const Operand& loc, const Tensor& matrix) {
    return from_precision_matrix(loc, matrix);
  }

  /// The lower Cholesky factor of the covariance.
  Tensor scale_tril() const;
  /// The covariance.
  Tensor covariance_matrix() const;

 private:
  explicit MultivariateNormal(detail::Batch batch) : Distribution(std::move(batch)) {}
};

/// A MultivariateNormal whose covariance is never formed.
class LowRankMultivariateNormal : public Distribution {
 public:
  /// With the covariance `cov_factor cov_factor^T + diag(cov_diag)`, for a positive `cov_diag`.
  LowRankMultivariateNormal(const Operand& loc, const Tensor& cov_factor, const Operand& cov_diag);
};

/// The Dirichlet distribution on the simplex.
class Dirichlet : public Distribution {
 public:
  /// With a positive concentration for each component, along the last axis.
  explicit Dirichlet(const Tensor& concentration);
};

/// The lower Cholesky factor of a correlation matrix whose density is proportional to
/// `det^(concentration - 1)`. The density is that of the entries below the diagonal.
class LKJCholesky : public Distribution {
 public:
  /// For `dim` by `dim` matrices.
  explicit LKJCholesky(std::int64_t dim, const Operand& concentration = 1.0);
};

}  // namespace leangrad::distributions
