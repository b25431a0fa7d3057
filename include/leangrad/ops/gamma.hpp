/// @file
/// The logarithm of the gamma function, and its relatives. leangrad::Pointwise gives their rules
/// for shapes, dtypes and errors.
#pragma once

#include <cstdint>
#include <utility>

#include "leangrad/ops/call.hpp"

namespace leangrad {

namespace detail {
namespace fn {
extern const Function lgamma, digamma, polygamma, lbeta;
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

}  // namespace leangrad
