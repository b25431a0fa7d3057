/// @file
/// Exponentials, logarithms and the logistic family.
#pragma once

#include <utility>

#include "leangrad/ops/call.hpp"

namespace leangrad {

namespace detail::fn {
extern const Function softplus, sigmoid;
}

/// `e^x`.
template <Pointwise X>
auto exp(X&& x) {
  return detail::call(detail::fn::exp, std::forward<X>(x));
}

/// The natural logarithm.
template <Pointwise X>
auto log(X&& x) {
  return detail::call(detail::fn::log, std::forward<X>(x));
}

/// `log(1 + x)`, accurate for small `x`.
template <Pointwise X>
auto log1p(X&& x) {
  return detail::call(detail::fn::log1p, std::forward<X>(x));
}

/// `log(1 + e^x)`, accurate in both tails.
template <Pointwise X>
auto softplus(X&& x) {
  return detail::call(detail::fn::softplus, std::forward<X>(x));
}

/// `1 / (1 + e^-x)`. Its derivative keeps its digits in both tails.
template <Pointwise X>
auto sigmoid(X&& x) {
  return detail::call(detail::fn::sigmoid, std::forward<X>(x));
}

}  // namespace leangrad
