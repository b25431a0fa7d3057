/// @file
/// Functions with kinks or steps. leangrad::Pointwise gives their rules for shapes and errors.
///
/// Integers stay integers, and a NaN argument gives NaN. The backward pass needs to know only which
/// piece each element was on, so these save bits and not values.
#pragma once

#include <utility>

#include "leangrad/ops/call.hpp"

namespace leangrad {

namespace detail::fn {
extern const Function sign, floor, ceil, round, relu, clamp, clamp_min, clamp_max;
}

/// The absolute value. Its derivative at 0 is 0. It saves two bits for each element.
template <Pointwise X>
auto abs(X&& x) {
  return detail::call(detail::fn::abs, std::forward<X>(x));
}

/// -1, 0 or 1. Its derivative is 0.
template <Pointwise X>
auto sign(X&& x) {
  return detail::call(detail::fn::sign, std::forward<X>(x));
}

/// The largest integer that is at most `x`. Its derivative is 0.
template <Pointwise X>
auto floor(X&& x) {
  return detail::call(detail::fn::floor, std::forward<X>(x));
}

/// The smallest integer that is at least `x`. Its derivative is 0.
template <Pointwise X>
auto ceil(X&& x) {
  return detail::call(detail::fn::ceil, std::forward<X>(x));
}

/// The nearest integer; a half goes to the even one. Its derivative is 0.
template <Pointwise X>
auto round(X&& x) {
  return detail::call(detail::fn::round, std::forward<X>(x));
}

/// The smaller argument. A tie splits the gradient evenly. It saves two bits for each element.
template <Pointwise A, Pointwise B>
auto minimum(A&& a, B&& b) {
  return detail::call(detail::fn::minimum, std::forward<A>(a), std::forward<B>(b));
}

/// The larger argument. A tie splits the gradient evenly. It saves two bits for each element.
template <Pointwise A, Pointwise B>
auto maximum(A&& a, B&& b) {
  return detail::call(detail::fn::maximum, std::forward<A>(a), std::forward<B>(b));
}

/// `maximum(x, 0)`, with derivative 0 at 0. It saves one bit for each element.
template <Pointwise X>
auto relu(X&& x) {
  return detail::call(detail::fn::relu, std::forward<X>(x));
}

/// `minimum(maximum(x, min), max)`. It saves one bit for each element, or two if a bound needs a
/// gradient.
/// @param x It gets all of the gradient between the bounds and exactly on one, and none beyond.
/// @param min,max Numbers or tensors. Where `min > max`, the result is `max`.
template <Pointwise X, Pointwise Min, Pointwise Max>
auto clamp(X&& x, Min&& min, Max&& max) {
  return detail::call(detail::fn::clamp, std::forward<X>(x), std::forward<Min>(min),
                      std::forward<Max>(max));
}

/// clamp() with no upper bound.
template <Pointwise X, Pointwise Min>
auto clamp_min(X&& x, Min&& min) {
  return detail::call(detail::fn::clamp_min, std::forward<X>(x), std::forward<Min>(min));
}

/// clamp() with no lower bound.
template <Pointwise X, Pointwise Max>
auto clamp_max(X&& x, Max&& max) {
  return detail::call(detail::fn::clamp_max, std::forward<X>(x), std::forward<Max>(max));
}

}  // namespace leangrad
