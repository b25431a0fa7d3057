/// @file
/// Continuous distributions of vectors and matrices.
#pragma once

#include "leangrad/distributions/distribution.hpp"

namespace leangrad::distributions {

/// The normal distribution of vectors of length `n`.
///
/// With the covariance `C` and `d = x - loc`, its density is
/// `exp(-d^T C^-1 d / 2) / sqrt(det(2 pi C))`. The event shape is `[n]`, and the leading axes of
/// the mean and the matrix broadcast to the batch shape.
///
/// Each distinct matrix is factored once in each call, which from_scale_tril() avoids. A matrix
/// that should be symmetric or triangular may miss that by 1e-4 of its diagonal. One that misses by
/// more, or is not positive definite, throws DomainError from the call that uses it.
class MultivariateNormal : public Distribution {
 public:
  /// @param loc The finite mean, of shape `[..., n]`, or one number for all components.
  /// @param covariance_matrix Of shape `[..., n, n]`, symmetric and positive definite.
  /// @throws ShapeError If the matrix is not square, or the shapes do not agree.
  MultivariateNormal(const Operand& loc, const Tensor& covariance_matrix);
  /// The constructor, by a name that tells it from the other forms.
  static MultivariateNormal from_covariance_matrix(const Operand& loc,
                                                   const Tensor& covariance_matrix) {
    return {loc, covariance_matrix};
  }
  /// From the inverse of the covariance, which must be symmetric and positive definite too.
  static MultivariateNormal from_precision_matrix(const Operand& loc,
                                                  const Tensor& precision_matrix);
  /// From the Cholesky factor `L` of the covariance `L L^T`: lower triangular, with a positive
  /// diagonal.
  static MultivariateNormal from_scale_tril(const Operand& loc, const Tensor& scale_tril);

  /// Short for from_covariance_matrix().
  static MultivariateNormal from_covariance(const Operand& loc, const Tensor& matrix) {
    return {loc, matrix};
  }
  /// Short for from_precision_matrix().
  static MultivariateNormal from_precision(const Operand& loc, const Tensor& matrix) {
    return from_precision_matrix(loc, matrix);
  }

  /// The lower Cholesky factor of the covariance, in the shape `batch_shape + [n, n]`.
  Tensor scale_tril() const;
  /// The covariance, in the shape `batch_shape + [n, n]`, whichever form was given.
  Tensor covariance_matrix() const;

 private:
  explicit MultivariateNormal(detail::Batch batch) : Distribution(std::move(batch)) {}
};

/// A MultivariateNormal with the covariance `cov_factor cov_factor^T + diag(cov_diag)`.
///
/// The event shape is `[n]`. The density factors only a `k` by `k` matrix, and never forms the
/// covariance. A parameter that is not finite, or is out of range, throws DomainError when it is
/// used.
class LowRankMultivariateNormal : public Distribution {
 public:
  /// @param loc The mean, of shape `[..., n]`, or one number for all components.
  /// @param cov_factor The loadings of `k` factors, of shape `[..., n, k]`.
  /// @param cov_diag The variances of the independent noise, above 0, in a shape as for `loc`.
  /// @throws ShapeError If the shapes do not agree, or their leading axes do not broadcast.
  LowRankMultivariateNormal(const Operand& loc, const Tensor& cov_factor, const Operand& cov_diag);
};

/// The Dirichlet distribution, on vectors of `K` probabilities that sum to 1.
///
/// With the concentrations `a`, its density is `Gamma(sum(a)) prod(x[k]^(a[k] - 1) / Gamma(a[k]))`,
/// and its mean is `a / sum(a)`. The sum of a value may miss 1 by 1e-4, but by no more than
/// `0.1 / sum(a)` or rounding. Any other value, or an invalid concentration, throws DomainError
/// from the call that uses it.
class Dirichlet : public Distribution {
 public:
  /// @param concentration Finite and above 0, of shape `batch_shape + [K]`.
  /// @throws ShapeError If it has rank 0, or `K` is 0.
  explicit Dirichlet(const Tensor& concentration);
};

/// The LKJ prior on a correlation matrix `R = L L^T`, as a distribution of its Cholesky factor `L`.
///
/// The density of `R` is proportional to `det(R)^(concentration - 1)`. log_prob() gives the density
/// of the entries of `L` below its diagonal, so it includes the Jacobian from `R` to `L`. A value
/// outside constraints::corr_cholesky, or an invalid concentration, throws DomainError from the
/// call that uses it.
class LKJCholesky : public Distribution {
 public:
  /// @param dim The event shape is `[dim, dim]`.
  /// @param concentration Finite and above 0, in the batch shape. At 1 all correlation matrices are
  ///   equally likely, and a larger one favours the identity.
  /// @throws ShapeError If `dim` is below 1.
  explicit LKJCholesky(std::int64_t dim, const Operand& concentration = 1.0);
};

}  // namespace leangrad::distributions
