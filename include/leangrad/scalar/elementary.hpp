/// @file
/// Inline forms of the commonest functions of a Real. They mean what the general forms mean, which
/// run the tensors' formulas and serve all the other functions.
#pragma once

#include <cmath>

#include "leangrad/ops/arithmetic.hpp"
#include "leangrad/ops/exponential.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/power.hpp"
#include "leangrad/ops/trigonometric.hpp"
#include "leangrad/scalar/real.hpp"

namespace leangrad {

/// The value of a Real or a Dual as a constant of the same type, which has no derivative.
template <detail::Active T>
T detach(const T& x) {
  return x.value();
}

/// @cond
template <Pointwise X>
requires detail::Is<X, Real> Real sqrt(X&& x) {
  const double y = std::sqrt(x.value());
  return detail::ChainRule::of(y, x, 0.5 / y);
}

template <Pointwise X>
requires detail::Is<X, Real> Real square(X&& x) {
  return detail::ChainRule::of(x.value() * x.value(), x, 2 * x.value());
}

template <Pointwise X>
requires detail::Is<X, Real> Real exp(X&& x) {
  const double y = std::exp(x.value());
  return detail::ChainRule::of(y, x, y);
}

template <Pointwise X>
requires detail::Is<X, Real> Real log(X&& x) {
  return detail::ChainRule::of(std::log(x.value()), x, 1 / x.value());
}

template <Pointwise X>
requires detail::Is<X, Real> Real log1p(X&& x) {
  return detail::ChainRule::of(std::log1p(x.value()), x, 1 / (1 + x.value()));
}

template <Pointwise X>
requires detail::Is<X, Real> Real sin(X&& x) {
  return detail::ChainRule::of(std::sin(x.value()), x, std::cos(x.value()));
}

template <Pointwise X>
requires detail::Is<X, Real> Real cos(X&& x) {
  return detail::ChainRule::of(std::cos(x.value()), x, -std::sin(x.value()));
}

template <Pointwise X>
requires detail::Is<X, Real> Real abs(X&& x) {
  const double a = x.value();
  return detail::ChainRule::of(std::abs(a), x, static_cast<int>(a > 0) - static_cast<int>(a < 0));
}

// A zero, infinite or subnormal power does not give its derivative, so the general form takes it.
template <Pointwise Base, Pointwise Exponent>
requires detail::FirstOrder<Base, Exponent> Real pow(Base&& base, Exponent&& exponent) {
  const Real x = base;
  const Real p = exponent;
  if (p.is_constant() && p == 2) return leangrad::square(x);
  const double y = std::pow(x.value(), p.value());
  if (!detail::ieee::isnormal(y) || !detail::ieee::isnormal(x.value())) {
    return detail::call(detail::fn::pow, x, p);
  }
  return detail::ChainRule::of(y, x, detail::product0(p.value(), y / x.value()), p,
                               p.is_constant() ? 0 : y * std::log(x.value()));
}

template <Pointwise A, Pointwise B>
requires detail::FirstOrder<A, B> Real mul0(A&& a, B&& b) {
  return detail::ChainRule::of(detail::product0(value_of(a), value_of(b)), a, value_of(b), b,
                               value_of(a));
}

template <Pointwise X>
requires detail::Active<X>
bool isnan(X&& x) { return detail::ieee::isnan(x.value()); }

template <Pointwise X>
requires detail::Active<X>
bool isinf(X&& x) { return detail::ieee::isinf(x.value()); }

template <Pointwise X>
requires detail::Active<X>
bool isfinite(X&& x) { return detail::ieee::isfinite(x.value()); }

template <Pointwise Condition, Pointwise A, Pointwise B>
requires detail::Mixed<Condition, A, B>
auto where(Condition&& condition, A&& a, B&& b) {
  static_assert(detail::Is<Condition, bool>, "leangrad: where needs a boolean condition.");
  using Result = detail::Widest<A, B>;
  return condition ? Result(a) : Result(b);
}
/// @endcond

}  // namespace leangrad
