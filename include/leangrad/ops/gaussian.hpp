/// @file
/// The error function and the standard normal distribution function. leangrad::Pointwise gives
/// their rules for shapes, dtypes and errors.
#pragma once

#include <utility>

#include "leangrad/ops/call.hpp"

namespace leangrad {

namespace detail::fn {
extern const Function erf, erfc, erfinv, ndtr, log_ndtr, ndtri, gelu;
}

/// The error function.
template <Pointwise X>
auto erf(X&& x) {
  return detail::call(detail::fn::erf, std::forward<X>(x));
}

/// `1 - erf(x)`, accurate for large `x`.
template <Pointwise X>
auto erfc(X&& x) {
  return detail::call(detail::fn::erfc, std::forward<X>(x));
}

/// The inverse of erf(). It is infinite at -1 and 1, and NaN beyond them.
template <Pointwise X>
auto erfinv(X&& x) {
  return detail::call(detail::fn::erfinv, std::forward<X>(x));
}

/// The standard normal cdf, accurate in the lower tail. For the upper tail, use `ndtr(-x)`.
template <Pointwise X>
auto ndtr(X&& x) {
  return detail::call(detail::fn::ndtr, std::forward<X>(x));
}

/// `log(ndtr(x))`. It and its derivatives are accurate in both tails.
template <Pointwise X>
auto log_ndtr(X&& x) {
  return detail::call(detail::fn::log_ndtr, std::forward<X>(x));
}

/// The standard normal quantile, the inverse of ndtr(). It is infinite at 0 and 1, and NaN beyond
/// them.
template <Pointwise P>
auto ndtri(P&& p) {
  return detail::call(detail::fn::ndtri, std::forward<P>(p));
}

/// `x * ndtr(x)`: the exact Gaussian error linear unit.
template <Pointwise X>
auto gelu(X&& x) {
  return detail::call(detail::fn::gelu, std::forward<X>(x));
}

}  // namespace leangrad
