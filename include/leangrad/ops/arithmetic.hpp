/// @file
/// Arithmetic by name.
#pragma once

#include <utility>

#include "leangrad/ops/call.hpp"

namespace leangrad {

/// `-x`.
template <Pointwise X>
auto neg(X&& x) {
  return detail::call(detail::fn::neg, std::forward<X>(x));
}

/// `a + b`.
template <Pointwise A, Pointwise B>
auto add(A&& a, B&& b) {
  return detail::call(detail::fn::add, std::forward<A>(a), std::forward<B>(b));
}

/// `a - b`.
template <Pointwise A, Pointwise B>
auto sub(A&& a, B&& b) {
  return detail::call(detail::fn::sub, std::forward<A>(a), std::forward<B>(b));
}

/// `a * b`.
template <Pointwise A, Pointwise B>
auto mul(A&& a, B&& b) {
  return detail::call(detail::fn::mul, std::forward<A>(a), std::forward<B>(b));
}

/// `a / b`.
template <Pointwise A, Pointwise B>
auto div(A&& a, B&& b) {
  return detail::call(detail::fn::div, std::forward<A>(a), std::forward<B>(b));
}

/// `a * b`, but zero if either is zero, even when the other is infinite or NaN.
/// Multiply a cotangent by a partial derivative with it, and a zero cotangent contributes zero.
template <Pointwise A, Pointwise B>
auto mul0(A&& a, B&& b) {
  return detail::call(detail::fn::mul0, std::forward<A>(a), std::forward<B>(b));
}

/// The square root.
template <Pointwise X>
auto sqrt(X&& x) {
  return detail::call(detail::fn::sqrt, std::forward<X>(x));
}

}  // namespace leangrad
