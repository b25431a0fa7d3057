/// @file
/// Variances, standard deviations and norms.
///
/// Integers and booleans give f64. Axes are given as in reduce.hpp: one or a braced list, with
/// negative ones counted from the end. An axis that is out of range or repeated throws ShapeError.
#pragma once

#include "leangrad/core/integers.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// The options of var() and std(). Name them, as in `{.correction = 0}`.
struct VarianceOptions {
  /// @cond
  detail::NamedOnly named_only{0};
  /// @endcond
  double correction = 1;  ///< The divisor is `max(n - correction, 0)`, for `n` elements.
  bool keepdim = false;   ///< Whether the reduced axes stay, with size 1.
};

/// The options of norm(). Name them, as in `{.p = 1}`.
struct NormOptions {
  /// @cond
  detail::NamedOnly named_only{0};
  /// @endcond
  double p = 2;          ///< The order. It may be infinite, negative, or 0 to count non-zeros.
  bool keepdim = false;  ///< Whether the reduced axes stay, with size 1.
};

namespace detail {
Tensor var_over(const Tensor& x, const Axes& axes, const VarianceOptions& options);
Tensor std_over(const Tensor& x, const Axes& axes, const VarianceOptions& options);
Tensor norm_over(const Tensor& x, const Axes& axes, const NormOptions& options);
}  // namespace detail

/// The variance of all `n` elements, `sum((x - mean(x))^2) / (n - correction)`.
///
/// By default it is the unbiased estimate, so one element gives NaN. `{.correction = 0}` divides by
/// `n`, as NumPy does.
/// @throws DomainError If the correction is not finite.
Tensor var(const Tensor& x, const VarianceOptions& options = {});

/// The variances over some axes, as in `var(x, 0, {.correction = 0})`.
template <class = void>  // As a template it loses the tie for `{.correction = 0}`.
Tensor var(const Tensor& x, const Axes& axes, const VarianceOptions& options = {}) {
  return detail::var_over(x, axes, options);
}

/// The square root of var() of all elements. Where it is zero, so is its gradient.
Tensor std(const Tensor& x, const VarianceOptions& options = {});

/// The standard deviations over some axes.
template <class = void>
Tensor std(const Tensor& x, const Axes& axes, const VarianceOptions& options = {}) {
  return detail::std_over(x, axes, options);
}

/// The vector norm of all elements, `sum(abs(x)^p)^(1 / p)`, without overflow or underflow on the
/// way.
///
/// A matrix counts as one long vector, so the default is its Frobenius norm. At zero the gradient
/// is zero, and ties in an infinity norm share the gradient.
/// @throws DomainError If `p` is NaN.
/// @throws ShapeError If `p` is negative and there are no elements.
Tensor norm(const Tensor& x, const NormOptions& options = {});

/// The vector norms over some axes, as in `norm(x, -1, {.p = 1})`.
template <class = void>
Tensor norm(const Tensor& x, const Axes& axes, const NormOptions& options = {}) {
  return detail::norm_over(x, axes, options);
}

}  // namespace leangrad
