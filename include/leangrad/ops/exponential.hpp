/// @file
/// Exponentials, logarithms and the logistic family. leangrad::Pointwise gives their rules for
/// shapes, dtypes and errors.
#pragma once

#include <utility>

#include "leangrad/ops/call.hpp"

namespace leangrad {

namespace detail::fn {
extern const Function expm1, log2, log10, log1mexp, logaddexp, xlogy, xlog1py;
extern const Function softplus, sigmoid, logsigmoid, logit, clamped_logit;
}  // namespace detail::fn

/// `e^x`.
template <Pointwise X>
auto exp(X&& x) {
  return detail::call(detail::fn::exp, std::forward<X>(x));
}

/// `e^x - 1`, accurate for small `x`.
template <Pointwise X>
auto expm1(X&& x) {
  return detail::call(detail::fn::expm1, std::forward<X>(x));
}

/// The natural logarithm. It is `-inf` at 0, and NaN below.
template <Pointwise X>
auto log(X&& x) {
  return detail::call(detail::fn::log, std::forward<X>(x));
}

/// `log(1 + x)`, accurate for small `x`. It is `-inf` at -1, and NaN below.
template <Pointwise X>
auto log1p(X&& x) {
  return detail::call(detail::fn::log1p, std::forward<X>(x));
}

/// The logarithm to base 2.
template <Pointwise X>
auto log2(X&& x) {
  return detail::call(detail::fn::log2, std::forward<X>(x));
}

/// The logarithm to base 10.
template <Pointwise X>
auto log10(X&& x) {
  return detail::call(detail::fn::log10, std::forward<X>(x));
}

/// `log(1 - e^x)` for `x <= 0`, accurate at both ends. It turns the logarithm of a probability into
/// that of its complement.
template <Pointwise X>
auto log1mexp(X&& x) {
  return detail::call(detail::fn::log1mexp, std::forward<X>(x));
}

/// `log(e^a + e^b)`, without overflow. Equal arguments split the gradient, even infinite ones.
template <Pointwise A, Pointwise B>
auto logaddexp(A&& a, B&& b) {
  return detail::call(detail::fn::logaddexp, std::forward<A>(a), std::forward<B>(b));
}

/// `x * log(y)`, but 0 where `x` is 0 and `y` is not NaN, as an entropy needs. The derivative in
/// `y` is 0 there too.
template <Pointwise X, Pointwise Y>
auto xlogy(X&& x, Y&& y) {
  return detail::call(detail::fn::xlogy, std::forward<X>(x), std::forward<Y>(y));
}

/// `x * log1p(y)`, but 0 where `x` is 0 and `y` is not NaN.
template <Pointwise X, Pointwise Y>
auto xlog1py(X&& x, Y&& y) {
  return detail::call(detail::fn::xlog1py, std::forward<X>(x), std::forward<Y>(y));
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

/// `log(sigmoid(x))`, accurate in both tails.
template <Pointwise X>
auto logsigmoid(X&& x) {
  return detail::call(detail::fn::logsigmoid, std::forward<X>(x));
}

/// `log(p / (1 - p))`, the inverse of sigmoid(). It is `-inf` at 0, `inf` at 1, and NaN beyond
/// them.
template <Pointwise P>
auto logit(P&& p) {
  return detail::call(detail::fn::logit, std::forward<P>(p));
}

/// The options of logit().
struct LogitOptions {
  double eps;  ///< The argument is first clamped to `[eps, 1 - eps]`.
};

/// logit() of `clamp(p, eps, 1 - eps)`, as in `logit(p, {.eps = 1e-6})`. Its derivative is 0 where
/// `p` is clamped.
template <Pointwise P>
auto logit(P&& p, LogitOptions options) {
  return detail::call(detail::fn::clamped_logit, std::forward<P>(p), options.eps);
}

}  // namespace leangrad
