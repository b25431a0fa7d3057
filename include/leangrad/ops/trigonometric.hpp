/// @file
/// Circular and hyperbolic functions, and their inverses. Angles are in radians.
/// leangrad::Pointwise gives their rules for shapes, dtypes and errors.
#pragma once

#include <utility>

#include "leangrad/ops/call.hpp"

namespace leangrad {

namespace detail::fn {
extern const Function sin, cos, tan, asin, acos, atan, atan2;
extern const Function sinh, cosh, tanh, asinh, acosh, atanh;
}  // namespace detail::fn

/// The sine.
template <Pointwise X>
auto sin(X&& x) {
  return detail::call(detail::fn::sin, std::forward<X>(x));
}

/// The cosine.
template <Pointwise X>
auto cos(X&& x) {
  return detail::call(detail::fn::cos, std::forward<X>(x));
}

/// The tangent.
template <Pointwise X>
auto tan(X&& x) {
  return detail::call(detail::fn::tan, std::forward<X>(x));
}

/// The inverse sine, in `[-pi/2, pi/2]`. It is NaN outside `[-1, 1]`, and its derivative at the
/// ends is infinite.
template <Pointwise X>
auto asin(X&& x) {
  return detail::call(detail::fn::asin, std::forward<X>(x));
}

/// The inverse cosine, in `[0, pi]`. It is NaN outside `[-1, 1]`, and its derivative at the ends is
/// infinite.
template <Pointwise X>
auto acos(X&& x) {
  return detail::call(detail::fn::acos, std::forward<X>(x));
}

/// The inverse tangent, in `[-pi/2, pi/2]`.
template <Pointwise X>
auto atan(X&& x) {
  return detail::call(detail::fn::atan, std::forward<X>(x));
}

/// The angle of the point `(x, y)`, in `[-pi, pi]`. Its gradient at the origin is 0.
template <Pointwise Y, Pointwise X>
auto atan2(Y&& y, X&& x) {
  return detail::call(detail::fn::atan2, std::forward<Y>(y), std::forward<X>(x));
}

/// The hyperbolic sine.
template <Pointwise X>
auto sinh(X&& x) {
  return detail::call(detail::fn::sinh, std::forward<X>(x));
}

/// The hyperbolic cosine.
template <Pointwise X>
auto cosh(X&& x) {
  return detail::call(detail::fn::cosh, std::forward<X>(x));
}

/// The hyperbolic tangent. Its derivative keeps its digits in both tails.
template <Pointwise X>
auto tanh(X&& x) {
  return detail::call(detail::fn::tanh, std::forward<X>(x));
}

/// The inverse hyperbolic sine.
template <Pointwise X>
auto asinh(X&& x) {
  return detail::call(detail::fn::asinh, std::forward<X>(x));
}

/// The inverse hyperbolic cosine. It is NaN below 1.
template <Pointwise X>
auto acosh(X&& x) {
  return detail::call(detail::fn::acosh, std::forward<X>(x));
}

/// The inverse hyperbolic tangent. It is infinite at -1 and 1, and NaN beyond them.
template <Pointwise X>
auto atanh(X&& x) {
  return detail::call(detail::fn::atanh, std::forward<X>(x));
}

}  // namespace leangrad
