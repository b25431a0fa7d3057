/// @file
/// The functions that an unqualified call finds for active numbers: those of `<cmath>`, with the
/// values that they have for `double`, and the library's special functions.
///
/// Each takes a parameter pack, so that any template of the caller's own is the better match.
#pragma once

#include <cmath>

#include "leangrad/ops/gamma.hpp"
#include "leangrad/ops/gaussian.hpp"
#include "leangrad/scalar/complex.hpp"
#include "leangrad/scalar/elementary.hpp"
#include "leangrad/scalar/slips.hpp"

/// @cond
namespace leangrad::detail::cmath {

template <class T>
T fmax(const T& a, const T& b) {
  return leangrad::isnan(a) ? b : leangrad::isnan(b) ? a : leangrad::maximum(a, b);
}

template <class T>
T fmin(const T& a, const T& b) {
  return leangrad::isnan(a) ? b : leangrad::isnan(b) ? a : leangrad::minimum(a, b);
}

template <class T>
T fdim(const T& a, const T& b) {
  return a <= b ? T(0) : a - b;
}

template <class T>
T fma(const T& a, const T& b, const T& c) {
  return shifted(std::fma(a.value(), b.value(), c.value()), a * b + c);
}

template <class T>
T lerp(const T& a, const T& b, const T& t) {
  return shifted(std::lerp(a.value(), b.value(), t.value()), (1 - t) * a + t * b);
}

/// What is left of `a` after a whole number of `b`.
template <class T>
T leftover(double left, const T& a, const T& b) {
  return shifted(left, a - std::round((a.value() - left) / b.value()) * b);
}

template <class T>
T fmod(const T& a, const T& b) {
  return leftover(std::fmod(a.value(), b.value()), a, b);
}

template <class T>
T remainder(const T& a, const T& b) {
  return leftover(std::remainder(a.value(), b.value()), a, b);
}

template <class T>
T copysign(const T& a, const T& b) {
  return ieee::signbit(a.value()) == ieee::signbit(b.value()) ? a : -a;
}

template <class T>
T nextafter(const T& a, const T& b) {
  return shifted(std::nextafter(a.value(), b.value()), a);
}

template <class T>
T hypot(const T& a, const T& b) {
  return leangrad::hypot(a, b);
}

template <class T>
T hypot(const T& a, const T& b, const T& c) {
  // The inner length must be smooth, so it takes in the largest.
  if (std::abs(c.value()) > std::abs(a.value())) return cmath::hypot(c, b, a);
  return leangrad::hypot(leangrad::hypot(a, b), c);
}

template <class T>
T exp2(const T& x) {
  return elementary::at<elementary::Exp2>(x);
}

template <class T>
T cbrt(const T& x) {
  return elementary::at<elementary::Cbrt>(x);
}

template <class T>
T tgamma(const T& x) {
  return elementary::at<elementary::Tgamma>(x);
}

template <class T>
T ldexp(const T& x, const T& exponent) {
  const int n = static_cast<int>(exponent);
  return shifted(std::ldexp(x.value(), n), x * std::ldexp(1.0, n / 2) * std::ldexp(1.0, n - n / 2));
}

}  // namespace leangrad::detail::cmath

namespace leangrad::reals {

#define LEANGRAD_DEFINE_IF(condition, name, result)                     \
  template <class... X>                                                 \
  requires detail::Mixed<X...> &&(condition) auto name(const X&... x) { \
    using T [[maybe_unused]] = detail::Widest<X...>;                    \
    return result;                                                      \
  }
#define LEANGRAD_DEFINE(name, result) LEANGRAD_DEFINE_IF(true, name, result)
#define LEANGRAD_OF_ONE(name, result) LEANGRAD_DEFINE_IF(sizeof...(X) == 1, name, result)
#define LEANGRAD_AS_FOR_TENSORS(name) LEANGRAD_DEFINE(name, leangrad::name(x...))
#define LEANGRAD_AS_ABOVE(name) \
  LEANGRAD_DEFINE(name, detail::cmath::name(detail::converted_to<T>(x)...))
#define LEANGRAD_STEP(name) LEANGRAD_DEFINE(name, T(std::name(value_of(x)...)))
#define LEANGRAD_QUERY(name) LEANGRAD_DEFINE(name, std::name(value_of(x)...))
#define LEANGRAD_BY_BITS(name) LEANGRAD_DEFINE(name, detail::ieee::name(value_of(x)...))

LEANGRAD_AS_FOR_TENSORS(abs)
LEANGRAD_AS_FOR_TENSORS(sqrt)
LEANGRAD_AS_FOR_TENSORS(pow)
LEANGRAD_AS_FOR_TENSORS(exp)
LEANGRAD_AS_FOR_TENSORS(expm1)
LEANGRAD_AS_FOR_TENSORS(log)
LEANGRAD_AS_FOR_TENSORS(log1p)
LEANGRAD_AS_FOR_TENSORS(log2)
LEANGRAD_AS_FOR_TENSORS(log10)
LEANGRAD_AS_FOR_TENSORS(sin)
LEANGRAD_AS_FOR_TENSORS(cos)
LEANGRAD_AS_FOR_TENSORS(tan)
LEANGRAD_AS_FOR_TENSORS(asin)
LEANGRAD_AS_FOR_TENSORS(acos)
LEANGRAD_AS_FOR_TENSORS(atan)
LEANGRAD_AS_FOR_TENSORS(atan2)
LEANGRAD_AS_FOR_TENSORS(sinh)
LEANGRAD_AS_FOR_TENSORS(cosh)
LEANGRAD_AS_FOR_TENSORS(tanh)
LEANGRAD_AS_FOR_TENSORS(asinh)
LEANGRAD_AS_FOR_TENSORS(acosh)
LEANGRAD_AS_FOR_TENSORS(atanh)
LEANGRAD_AS_FOR_TENSORS(erf)
LEANGRAD_AS_FOR_TENSORS(erfc)
LEANGRAD_AS_FOR_TENSORS(lgamma)

LEANGRAD_AS_FOR_TENSORS(digamma)
LEANGRAD_AS_FOR_TENSORS(polygamma)
LEANGRAD_AS_FOR_TENSORS(lbeta)
LEANGRAD_AS_FOR_TENSORS(i0e)
LEANGRAD_AS_FOR_TENSORS(i1e)
LEANGRAD_AS_FOR_TENSORS(erfinv)
LEANGRAD_AS_FOR_TENSORS(ndtr)
LEANGRAD_AS_FOR_TENSORS(log_ndtr)
LEANGRAD_AS_FOR_TENSORS(ndtri)
LEANGRAD_AS_FOR_TENSORS(gelu)
LEANGRAD_AS_FOR_TENSORS(softplus)
LEANGRAD_AS_FOR_TENSORS(sigmoid)
LEANGRAD_AS_FOR_TENSORS(logsigmoid)
LEANGRAD_AS_FOR_TENSORS(logit)
LEANGRAD_AS_FOR_TENSORS(log1mexp)
LEANGRAD_AS_FOR_TENSORS(logaddexp)
LEANGRAD_AS_FOR_TENSORS(xlogy)
LEANGRAD_AS_FOR_TENSORS(xlog1py)
LEANGRAD_AS_FOR_TENSORS(square)
LEANGRAD_AS_FOR_TENSORS(rsqrt)

LEANGRAD_AS_ABOVE(fmax)
LEANGRAD_AS_ABOVE(fmin)
LEANGRAD_AS_ABOVE(fdim)
LEANGRAD_AS_ABOVE(fma)
LEANGRAD_AS_ABOVE(lerp)
LEANGRAD_AS_ABOVE(fmod)
LEANGRAD_AS_ABOVE(remainder)
LEANGRAD_AS_ABOVE(copysign)
LEANGRAD_AS_ABOVE(nextafter)
LEANGRAD_AS_ABOVE(hypot)
LEANGRAD_AS_ABOVE(exp2)
LEANGRAD_AS_ABOVE(cbrt)
LEANGRAD_AS_ABOVE(tgamma)
LEANGRAD_AS_ABOVE(ldexp)

LEANGRAD_STEP(floor)
LEANGRAD_STEP(ceil)
LEANGRAD_STEP(trunc)
LEANGRAD_STEP(round)
LEANGRAD_STEP(rint)
LEANGRAD_STEP(nearbyint)
LEANGRAD_STEP(logb)

LEANGRAD_QUERY(ilogb)
LEANGRAD_QUERY(lround)
LEANGRAD_QUERY(llround)
LEANGRAD_QUERY(lrint)
LEANGRAD_QUERY(llrint)

LEANGRAD_BY_BITS(isnan)
LEANGRAD_BY_BITS(isinf)
LEANGRAD_BY_BITS(isfinite)
LEANGRAD_BY_BITS(isnormal)
LEANGRAD_BY_BITS(fpclassify)
LEANGRAD_BY_BITS(signbit)
LEANGRAD_BY_BITS(isgreater)
LEANGRAD_BY_BITS(isgreaterequal)
LEANGRAD_BY_BITS(isless)
LEANGRAD_BY_BITS(islessequal)
LEANGRAD_BY_BITS(islessgreater)
LEANGRAD_BY_BITS(isunordered)

// What <complex> offers for a real number.
LEANGRAD_OF_ONE(real, T(x...))
LEANGRAD_OF_ONE(imag, std::complex<T>(x...).imag())
LEANGRAD_OF_ONE(norm, leangrad::square(x...))
LEANGRAD_OF_ONE(arg, T(std::arg(value_of(x)...)))
LEANGRAD_OF_ONE(conj, std::conj(std::complex<T>(x...)))
LEANGRAD_OF_ONE(proj, std::proj(std::complex<T>(x...)))

LEANGRAD_DEFINE(fabs, leangrad::abs(x...))
LEANGRAD_DEFINE(max, leangrad::maximum(x...))
LEANGRAD_DEFINE(min, leangrad::minimum(x...))
LEANGRAD_DEFINE(scalbn, detail::cmath::ldexp(T(x)...))
LEANGRAD_DEFINE(scalbln, detail::cmath::ldexp(T(x)...))
LEANGRAD_DEFINE(nexttoward, detail::cmath::nextafter(T(x)...))

#undef LEANGRAD_BY_BITS
#undef LEANGRAD_QUERY
#undef LEANGRAD_STEP
#undef LEANGRAD_AS_ABOVE
#undef LEANGRAD_AS_FOR_TENSORS
#undef LEANGRAD_OF_ONE
#undef LEANGRAD_DEFINE
#undef LEANGRAD_DEFINE_IF

template <detail::Active T>
T frexp(const T& x, int* exponent) {
  const double fraction = std::frexp(x.value(), exponent);
  return detail::shifted(fraction, detail::cmath::ldexp(x, T(-*exponent)));
}

template <class A, class B>
requires detail::Mixed<A, B>
auto remquo(const A& a, const B& b, int* quotient) {
  using T = detail::Widest<A, B>;
  return detail::cmath::leftover(std::remquo(value_of(a), value_of(b), quotient), T(a), T(b));
}

template <detail::Active T>
T modf(T x, T* whole) {
  double integer = 0;
  const double fraction = std::modf(x.value(), &integer);
  *whole = integer;
  return detail::shifted(fraction, x);
}

}  // namespace leangrad::reals
/// @endcond
