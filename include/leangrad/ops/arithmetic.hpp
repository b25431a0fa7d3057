/// @file
/// Arithmetic as functions. leangrad::Pointwise gives their rules for shapes, dtypes and errors.
///
/// Integers stay i64 and wrap around modulo 2^64, except in div() and sqrt().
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

/// `a / b`. Two integers give their quotient in f64, without rounding it to an integer.
template <Pointwise A, Pointwise B>
auto div(A&& a, B&& b) {
  return detail::call(detail::fn::div, std::forward<A>(a), std::forward<B>(b));
}

/// `a * b`, but zero if either is zero, even when the other is infinite or NaN.
///
/// In a pullback, multiply the cotangent by the partial derivative with it. A result that is never
/// used then contributes zero, even where its derivative is not finite.
template <Pointwise A, Pointwise B>
auto mul0(A&& a, B&& b) {
  return detail::call(detail::fn::mul0, std::forward<A>(a), std::forward<B>(b));
}

/// The square root. It is NaN below 0, and its derivative at 0 is infinite.
template <Pointwise X>
auto sqrt(X&& x) {
  return detail::call(detail::fn::sqrt, std::forward<X>(x));
}

}  // namespace leangrad
