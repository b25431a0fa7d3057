/// @file
/// `std::complex` of active numbers, which mixes with numbers and with `std::complex<double>`.
///
/// The standard library's generic formulas branch on zeros, and so drop derivatives on the axes.
/// Here each function is computed on the inner numbers, down to `std::complex<double>`, and so is
/// its complex derivative. The Cauchy-Riemann equations give the four real partials from that. On a
/// branch cut the value and the derivative belong to the side that the sign of the zero names.
#pragma once

#include <complex>
#include <numbers>

#include "leangrad/scalar/elementary.hpp"
#include "leangrad/scalar/numbers/complex_class.hpp"

/// @cond
namespace leangrad::detail {

template <class T>
std::complex<Inner<T>> inner_parts(const std::complex<T>& z) {
  return {inner(z.real()), inner(z.imag())};
}

template <class T>
std::complex<T> constant_parts(const std::complex<Inner<T>>& z) {
  return {ChainRule<T>::constant(z.real()), ChainRule<T>::constant(z.imag())};
}

template <class T>
bool parts_vary(const std::complex<T>& z) {
  return ChainRule<T>::varies(z.real()) || ChainRule<T>::varies(z.imag());
}

template <class S>
std::complex<S> complex_product0(const std::complex<S>& a, const std::complex<S>& b) {
  return {product0(a.real(), b.real()) - product0(a.imag(), b.imag()),
          product0(a.real(), b.imag()) + product0(a.imag(), b.real())};
}

/// `y`, varying also as `slope` times `z` does.
template <class T>
std::complex<T> chained(const std::complex<T>& y, const std::complex<T>& z,
                        const std::complex<Inner<T>>& slope) {
  return {chained(chained(y.real(), z.real(), slope.real()), z.imag(), -slope.imag()),
          chained(chained(y.imag(), z.real(), slope.imag()), z.imag(), slope.real())};
}

template <class T>
std::complex<T> complex_quotient(const std::complex<T>& a, const std::complex<T>& b) {
  const auto divisor = inner_parts(b);
  const auto y = inner_parts(a) / divisor;
  const auto inverse = 1.0 / divisor;
  const std::complex<T> result = chained(constant_parts<T>(y), a, inverse);
  return parts_vary(b) ? chained(result, b, -complex_product0(y, inverse)) : result;
}

template <>
std::complex<double> complex_power(const std::complex<double>& base,
                                   const std::complex<double>& exponent);

template <class T>
std::complex<T> complex_power(const std::complex<T>& base, const std::complex<T>& exponent) {
  const auto z = inner_parts(base);
  const auto w = inner_parts(exponent);
  const auto y = complex_power(z, w);
  std::complex<T> result = constant_parts<T>(y);
  if (parts_vary(base))
    result = chained(result, base, complex_product0(w, complex_power(z, w - 1.0)));
  if (parts_vary(exponent)) result = chained(result, exponent, complex_product0(y, std::log(z)));
  return result;
}

extern template std::complex<Real> complex_quotient(const std::complex<Real>&,
                                                    const std::complex<Real>&);
extern template std::complex<Dual> complex_quotient(const std::complex<Dual>&,
                                                    const std::complex<Dual>&);
extern template std::complex<Real> complex_power(const std::complex<Real>&,
                                                 const std::complex<Real>&);
extern template std::complex<Dual> complex_power(const std::complex<Dual>&,
                                                 const std::complex<Dual>&);

template <class T>
struct ComplexFunctions {
  using Z = std::complex<T>;
  using InnerZ = std::complex<Inner<T>>;

  static T abs(const Z& z) { return leangrad::hypot(z.real(), z.imag()); }

  static T arg(const Z& z) {
    return shifted(std::arg(plain_value(z)), leangrad::atan2(z.imag(), z.real()));
  }

  static Z proj(const Z& z) {
    const bool is_infinite = leangrad::isinf(z.real()) || leangrad::isinf(z.imag());
    return is_infinite ? Z(std::proj(plain_value(z))) : z;
  }

// The slope is written in the argument x and the value y.
#define LEANGRAD_HOLOMORPHIC(name, slope)                                                          \
  static Z name(const Z& z) {                                                                      \
    const InnerZ x = inner_parts(z);                                                               \
    const InnerZ y = std::name(x);                                                                 \
    return parts_vary(z) ? chained(constant_parts<T>(y), z, InnerZ(slope)) : constant_parts<T>(y); \
  }

  LEANGRAD_HOLOMORPHIC(sqrt, 0.5 / y)
  LEANGRAD_HOLOMORPHIC(exp, y)
  LEANGRAD_HOLOMORPHIC(log, 1.0 / x)
  LEANGRAD_HOLOMORPHIC(log10, std::numbers::log10e / x)
  LEANGRAD_HOLOMORPHIC(sin, std::cos(x))
  LEANGRAD_HOLOMORPHIC(cos, -std::sin(x))
  LEANGRAD_HOLOMORPHIC(tan, tanh_slope(times_i(x)))
  LEANGRAD_HOLOMORPHIC(asin, asin_slope(x))
  LEANGRAD_HOLOMORPHIC(acos, -asin_slope(x))
  LEANGRAD_HOLOMORPHIC(atan, atanh_slope(times_i(x)))
  LEANGRAD_HOLOMORPHIC(sinh, std::cosh(x))
  LEANGRAD_HOLOMORPHIC(cosh, std::sinh(x))
  LEANGRAD_HOLOMORPHIC(tanh, tanh_slope(x))
  LEANGRAD_HOLOMORPHIC(asinh, asin_slope(times_i(x)))
  LEANGRAD_HOLOMORPHIC(acosh, 1.0 / std::sqrt(x - 1.0) / std::sqrt(x + 1.0))
  LEANGRAD_HOLOMORPHIC(atanh, atanh_slope(x))

#undef LEANGRAD_HOLOMORPHIC

 private:
  static InnerZ times_i(const InnerZ& z) { return {-z.imag(), z.real()}; }

  // One root for each cut keeps the sign of a zero, which 1 - z^2 would lose.
  static InnerZ asin_slope(const InnerZ& z) {
    return 1.0 / std::sqrt(1.0 - z) / std::sqrt(1.0 + z);
  }

  static InnerZ atanh_slope(const InnerZ& z) { return 1.0 / (1.0 - z) / (1.0 + z); }

  // Unlike 1 - tanh^2, it does not cancel in the tails.
  static InnerZ tanh_slope(const InnerZ& z) {
    const InnerZ inverse = 1.0 / std::cosh(z);
    return inverse * inverse;
  }
};

}  // namespace leangrad::detail
/// @endcond
