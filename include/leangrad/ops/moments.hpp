/// @file
/// Measures of spread and size. Integers and booleans give f64.
#pragma once

#include "leangrad/core/integers.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// The options of var() and std(). Name them, as in `{.correction = 0}`.
struct VarianceOptions {
  /// @cond
  detail::NamedOnly named_only{0};
  /// @endcond
  double correction = 1;  ///< The divisor is the number of elements less this, or else zero.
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

/// The variance of all elements, from their distances to the mean.
Tensor var(const Tensor& x, const VarianceOptions& options = {});

/// The variances over some axes.
template <class = void>  // As a template it loses the tie for `{.correction = 0}`.
Tensor var(const Tensor& x, const Axes& axes, const VarianceOptions& options = {}) {
  return detail::var_over(x, axes, options);
}

/// The standard deviation of all elements. Where it is zero, so is its gradient.
Tensor std(const Tensor& x, const VarianceOptions& options = {});

/// The standard deviations over some axes.
template <class = void>
Tensor std(const Tensor& x, const Axes& axes, const VarianceOptions& options = {}) {
  return detail::std_over(x, axes, options);
}

/// The vector norm of all elements, without overflow or underflow on the way.
/// At zero its gradient is zero, and ties in an infinity norm share the gradient.
Tensor norm(const Tensor& x, const NormOptions& options = {});

/// The vector norms over some axes.
template <class = void>
Tensor norm(const Tensor& x, const Axes& axes, const NormOptions& options = {}) {
  return detail::norm_over(x, axes, options);
}

}  // namespace leangrad
