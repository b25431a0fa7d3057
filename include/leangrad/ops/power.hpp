/// @file
/// Powers and roots. leangrad::Pointwise gives their rules for shapes, dtypes and errors.
#pragma once

#include <utility>

#include "leangrad/ops/call.hpp"

namespace leangrad {

namespace detail::fn {
extern const Function pow, square, rsqrt, reciprocal, hypot;
}

/// `base` to the power `exponent`, in floating point even for integers.
///
/// `pow(0, 0)` is 1, and a negative base with a fractional exponent gives NaN. At a base of 0, the
/// derivative in a positive exponent is 0. An exponent of 2 costs one multiplication, and gives
/// exactly `base * base`.
template <Pointwise Base, Pointwise Exponent>
auto pow(Base&& base, Exponent&& exponent) {
  return detail::call(detail::fn::pow, std::forward<Base>(base), std::forward<Exponent>(exponent));
}

/// `x * x`. Integers stay integers.
template <Pointwise X>
auto square(X&& x) {
  return detail::call(detail::fn::square, std::forward<X>(x));
}

/// `1 / sqrt(x)`.
template <Pointwise X>
auto rsqrt(X&& x) {
  return detail::call(detail::fn::rsqrt, std::forward<X>(x));
}

/// `1 / x`.
template <Pointwise X>
auto reciprocal(X&& x) {
  return detail::call(detail::fn::reciprocal, std::forward<X>(x));
}

/// `sqrt(a^2 + b^2)`, without overflow or underflow on the way. Its gradient at the origin is 0.
template <Pointwise A, Pointwise B>
auto hypot(A&& a, B&& b) {
  return detail::call(detail::fn::hypot, std::forward<A>(a), std::forward<B>(b));
}

}  // namespace leangrad
