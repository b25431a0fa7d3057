/// @file
/// Inline forms of the functions of `<cmath>` for active numbers. They mean what the general forms
/// mean, which run the tensors' formulas, and serve special points and all the other functions.
#pragma once

#include <cmath>
#include <numbers>

#include "leangrad/ops/arithmetic.hpp"
#include "leangrad/ops/exponential.hpp"
#include "leangrad/ops/gamma.hpp"
#include "leangrad/ops/gaussian.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/power.hpp"
#include "leangrad/ops/trigonometric.hpp"
#include "leangrad/scalar/real.hpp"

/// @cond
namespace leangrad::detail::elementary {

/// The function `F` of a `double` or an active number.
template <class F, class X>
LEANGRAD_INLINE X at(const X& x) {
  if constexpr (Active<X>) {
    const Inner<X> y = at<F>(inner(x));
    if (is_taped<X> && !ChainRule<X>::varies(x)) return ChainRule<X>::constant(y);
    return chain(y, x, F::partial(inner(x), y));
  } else {
    return F::value(x);
  }
}

// Rounding x^2 would cost e^(-x^2) about x^2 units in the last place.
inline double bell(double x) {
  const double square = x * x;
  const double y = std::exp(-square);
  return square > 4 && y > 0 ? y - y * std::fma(x, x, -square) : y;
}

inline double sech_squared(double x) {
  const double decay = std::exp(-2 * std::abs(x));
  return 4 * decay / ((1 + decay) * (1 + decay));
}

// std::lgamma writes a global, which threads would race for.
inline double log_gamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

using std::numbers::inv_sqrtpi, std::numbers::ln2, std::numbers::log10e, std::numbers::log2e;

struct Cos;
struct Cosh;
struct Tanh;

// The value is written in a double x, and the derivative in inner numbers x and y.
#define LEANGRAD_FUNCTION(Name, formula, derivative)                                             \
  struct Name {                                                                                  \
    LEANGRAD_INLINE static double value(double x) { return formula; }                            \
    template <class S>                                                                           \
    LEANGRAD_INLINE static S partial([[maybe_unused]] const S& x, [[maybe_unused]] const S& y) { \
      return derivative;                                                                         \
    }                                                                                            \
  };

// clang-format off
LEANGRAD_FUNCTION(Abs, std::abs(x), int{value_of(x) > 0} - int{value_of(x) < 0})
LEANGRAD_FUNCTION(Square, x * x, 2 * x)
LEANGRAD_FUNCTION(Sqrt, std::sqrt(x), 0.5 / y)
LEANGRAD_FUNCTION(Cbrt, std::cbrt(x), 1 / (3 * at<Square>(y)))

// These keep their digits where the plain forms would lose them, and so do their derivatives.
LEANGRAD_FUNCTION(OneMinusSquare, (1 - x) * (1 + x), -2 * x)
LEANGRAD_FUNCTION(SechSquared, sech_squared(x), -2 * y * at<Tanh>(x))
LEANGRAD_FUNCTION(Bell, bell(x), product0(-2 * x, y))
LEANGRAD_FUNCTION(AsinhSlope, 1 / std::hypot(x, 1), -product0(x, y) * y * y)

LEANGRAD_FUNCTION(Exp, std::exp(x), y)
LEANGRAD_FUNCTION(Exp2, std::exp2(x), ln2 * y)
LEANGRAD_FUNCTION(Expm1, std::expm1(x), at<Exp>(x))
LEANGRAD_FUNCTION(Log, std::log(x), 1 / x)
LEANGRAD_FUNCTION(Log1p, std::log1p(x), 1 / (1 + x))
LEANGRAD_FUNCTION(Log2, std::log2(x), log2e / x)
LEANGRAD_FUNCTION(Log10, std::log10(x), log10e / x)

LEANGRAD_FUNCTION(Sin, std::sin(x), at<Cos>(x))
LEANGRAD_FUNCTION(Cos, std::cos(x), -at<Sin>(x))
LEANGRAD_FUNCTION(Tan, std::tan(x), 1 + at<Square>(y))
LEANGRAD_FUNCTION(Asin, std::asin(x), 1 / at<Sqrt>(at<OneMinusSquare>(x)))
LEANGRAD_FUNCTION(Acos, std::acos(x), -1 / at<Sqrt>(at<OneMinusSquare>(x)))
LEANGRAD_FUNCTION(Atan, std::atan(x), 1 / (1 + at<Square>(x)))

LEANGRAD_FUNCTION(Sinh, std::sinh(x), at<Cosh>(x))
LEANGRAD_FUNCTION(Cosh, std::cosh(x), at<Sinh>(x))
LEANGRAD_FUNCTION(Tanh, std::tanh(x),
                  std::abs(value_of(y)) < 0.75 ? at<OneMinusSquare>(y) : at<SechSquared>(x))
LEANGRAD_FUNCTION(Asinh, std::asinh(x), at<AsinhSlope>(x))
LEANGRAD_FUNCTION(Acosh, std::acosh(x), 1 / at<Sqrt>(x - 1) / at<Sqrt>(x + 1))
LEANGRAD_FUNCTION(Atanh, std::atanh(x), 1 / at<OneMinusSquare>(x))

LEANGRAD_FUNCTION(Lgamma, log_gamma(x), call_scalar(scalar_code(fn::digamma), x))
LEANGRAD_FUNCTION(Tgamma, std::tgamma(x), y * Lgamma::partial(x, y))

LEANGRAD_FUNCTION(Erf, std::erf(x), 2 * inv_sqrtpi * at<Bell>(x))
LEANGRAD_FUNCTION(Erfc, std::erfc(x), -2 * inv_sqrtpi * at<Bell>(x))
// clang-format on

#undef LEANGRAD_FUNCTION

// A zero, infinite or subnormal power does not give its derivative, so the general form takes it.
template <class T>
T power(const T& x, const T& p) {
  if constexpr (Active<T>) {
    using S = Inner<T>;
    if (p.is_constant() && ieee::equal(p.value(), 2)) return at<Square>(x);
    const S y = power(inner(x), inner(p));
    if (!ieee::isnormal(value_of(y)) || !ieee::isnormal(x.value())) return call(fn::pow, x, p);
    // The derivative of y / x would cancel where p is near 1.
    const S lowered = Active<S> ? power<S>(inner(x), inner(p) - 1) : y / inner(x);
    const T by_base = chain(y, x, product0(inner(p), lowered));
    return ChainRule<T>::varies(p) ? chained(by_base, p, y * at<Log>(inner(x))) : by_base;
  } else {
    return std::pow(x, p);
  }
}

// Higher derivatives of these two would cancel near an axis, so the general form takes them too.
template <class T>
T length(const T& a, const T& b) {
  if constexpr (!Active<Inner<T>>) {
    const double y = std::hypot(inner(a), inner(b));
    if (ieee::isnormal(y)) return chain(y, a, inner(a) / y, b, inner(b) / y);
  }
  return call(fn::hypot, a, b);
}

template <class T>
T angle(const T& a, const T& b) {
  if constexpr (!Active<Inner<T>>) {
    const double square = inner(a) * inner(a) + inner(b) * inner(b);
    if (ieee::isnormal(square)) {
      return chain(std::atan2(inner(a), inner(b)), a, inner(b) / square, b, -inner(a) / square);
    }
  }
  return call(fn::atan2, a, b);
}

/// `a` or `b` for an operation that `prefers` one value to another, unless they tie or one is NaN.
template <class T>
LEANGRAD_INLINE T choice(const Function& function, bool (*prefers)(double, double), const T& a,
                         const T& b) {
  const bool is_a = prefers(a.value(), b.value());
  if (!is_a && !prefers(b.value(), a.value())) [[unlikely]]
    return call(function, T(a), T(b));
  const T chosen = is_a ? a : b;
  return shifted(chosen.value(), chosen);
}

}  // namespace leangrad::detail::elementary
/// @endcond

namespace leangrad {

/// The value of an active number as a constant of the same type, which has no derivative.
template <detail::Active T>
T detach(const T& x) {
  return x.value();
}

/// @cond
#define LEANGRAD_UNARY(name, Name)                                \
  template <Pointwise X>                                          \
  requires detail::Active<X> std::remove_cvref_t<X> name(X&& x) { \
    return detail::elementary::at<detail::elementary::Name>(x);   \
  }

// The result is written in operands a and b of one type.
#define LEANGRAD_BINARY(name, ...)                                              \
  template <Pointwise A, Pointwise B>                                           \
  requires detail::Mixed<A, B> detail::Widest<A, B> name(A&& left, B&& right) { \
    const auto a = detail::converted_to<detail::Widest<A, B>>(left);            \
    const auto b = detail::converted_to<detail::Widest<A, B>>(right);           \
    return __VA_ARGS__;                                                         \
  }

LEANGRAD_UNARY(abs, Abs)
LEANGRAD_UNARY(square, Square)
LEANGRAD_UNARY(sqrt, Sqrt)
LEANGRAD_UNARY(exp, Exp)
LEANGRAD_UNARY(expm1, Expm1)
LEANGRAD_UNARY(log, Log)
LEANGRAD_UNARY(log1p, Log1p)
LEANGRAD_UNARY(log2, Log2)
LEANGRAD_UNARY(log10, Log10)
LEANGRAD_UNARY(sin, Sin)
LEANGRAD_UNARY(cos, Cos)
LEANGRAD_UNARY(tan, Tan)
LEANGRAD_UNARY(asin, Asin)
LEANGRAD_UNARY(acos, Acos)
LEANGRAD_UNARY(atan, Atan)
LEANGRAD_UNARY(sinh, Sinh)
LEANGRAD_UNARY(cosh, Cosh)
LEANGRAD_UNARY(tanh, Tanh)
LEANGRAD_UNARY(asinh, Asinh)
LEANGRAD_UNARY(acosh, Acosh)
LEANGRAD_UNARY(atanh, Atanh)
LEANGRAD_UNARY(lgamma, Lgamma)
LEANGRAD_UNARY(erf, Erf)
LEANGRAD_UNARY(erfc, Erfc)

LEANGRAD_BINARY(pow, detail::elementary::power(a, b))
LEANGRAD_BINARY(hypot, detail::elementary::length(a, b))
LEANGRAD_BINARY(atan2, detail::elementary::angle(a, b))
LEANGRAD_BINARY(maximum,
                detail::elementary::choice(detail::fn::maximum, detail::ieee::isgreater, a, b))
LEANGRAD_BINARY(minimum,
                detail::elementary::choice(detail::fn::minimum, detail::ieee::isless, a, b))
LEANGRAD_BINARY(mul0, detail::product0(a, b))

#undef LEANGRAD_BINARY
#undef LEANGRAD_UNARY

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
  return condition ? detail::converted_to<Result>(a) : detail::converted_to<Result>(b);
}
/// @endcond

}  // namespace leangrad
