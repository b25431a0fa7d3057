/// @file
/// The logarithm of the gamma function, its relatives, and the modified Bessel functions.
/// leangrad::Pointwise gives their rules for shapes, dtypes and errors.
#pragma once

#include <cstdint>
#include <utility>

#include "leangrad/ops/call.hpp"

namespace leangrad {

namespace detail {
namespace fn {
extern const Function lgamma, digamma, polygamma, lbeta, i0e, i1e;
}
std::int64_t polygamma_order(std::int64_t n);
}  // namespace detail

/// `log |Gamma(x)|`. It is infinite at 0 and at the negative integers.
template <Pointwise X>
auto lgamma(X&& x) {
  return detail::call(detail::fn::lgamma, std::forward<X>(x));
}

/// The derivative of lgamma(). It is `-inf` at 0, and NaN at the negative integers.
template <Pointwise X>
auto digamma(X&& x) {
  return detail::call(detail::fn::digamma, std::forward<X>(x));
}

/// The derivative of order `n` of digamma().
/// @param n From 0 to 100. Order 0 is digamma() itself.
/// @param x At a negative integer, the result is `inf` for an odd `n` and NaN for an even one.
/// @throws DomainError If `n` is out of range.
template <Integer N, Pointwise X>
auto polygamma(N n, X&& x) {
  const std::int64_t order = detail::polygamma_order(detail::to_int64(n));
  if (order == 0) return leangrad::digamma(std::forward<X>(x));
  return detail::call(detail::fn::polygamma, order, std::forward<X>(x));
}

/// The logarithm of the beta function, `lgamma(a) + lgamma(b) - lgamma(a + b)`.
///
/// It is NaN if either argument is negative. Unlike that formula, it and its gradient stay accurate
/// when one argument is much the larger.
template <Pointwise A, Pointwise B>
auto lbeta(A&& a, B&& b) {
  return detail::call(detail::fn::lbeta, std::forward<A>(a), std::forward<B>(b));
}

/// `exp(-|x|) * I0(x)`, where `I0` is the modified Bessel function of the first kind of order 0.
/// It never overflows, so `log(i0e(x)) + abs(x)` gives `log(I0(x))` for any finite `x`.
/// @param x Any real number. At the kink at 0, the slope of `|x|` counts as 0, as it does in abs().
template <Pointwise X>
auto i0e(X&& x) {
  return detail::call(detail::fn::i0e, std::forward<X>(x));
}

/// `exp(-|x|) * I1(x)`, where `I1` is the modified Bessel function of the first kind of order 1.
/// @param x Any real number. At 0 the first derivative is 1/2, and the second counts as 0.
template <Pointwise X>
auto i1e(X&& x) {
  return detail::call(detail::fn::i1e, std::forward<X>(x));
}

}  // namespace leangrad
