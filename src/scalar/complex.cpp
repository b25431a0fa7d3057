// Each function is computed one order down, where Dual is Real and Real is double, and so is its
// complex derivative. The Cauchy-Riemann equations give the four real partials from that.
#include "leangrad/scalar/complex.hpp"

#include <cmath>
#include <numbers>

#include "leangrad/scalar/cmath.hpp"

namespace leangrad::detail {
namespace {

using std::complex;

complex<double> one_order_down(const complex<Real>& z) { return plain_value(z); }

complex<Real> one_order_down(const complex<Dual>& z) {
  return {ChainRule::primal(z.real()), ChainRule::primal(z.imag())};
}

complex<Real> complex_mul0(const complex<Real>& a, const complex<Real>& b) {
  return {mul0(a.real(), b.real()) - mul0(a.imag(), b.imag()),
          mul0(a.real(), b.imag()) + mul0(a.imag(), b.real())};
}

complex<double> complex_mul0(const complex<double>& a, const complex<double>& b) {
  return plain_value(complex_mul0(complex<Real>(a), complex<Real>(b)));
}

/// `y`, varying also as `slope` times `z` does.
complex<Real> chained(const complex<Real>& y, const complex<Real>& z, complex<double> slope) {
  const auto add = [&](const Real& part, double along_real, double along_imag) {
    const Real change = ChainRule::of(0, z.real(), along_real, z.imag(), along_imag);
    return ChainRule::of(part.value(), part, 1, change, 1);
  };
  return {add(y.real(), slope.real(), -slope.imag()), add(y.imag(), slope.imag(), slope.real())};
}

complex<Dual> chained(const complex<Dual>& y, const complex<Dual>& z, const complex<Real>& slope) {
  const complex<Real> change =
      complex_mul0(slope, {ChainRule::tangent(z.real()), ChainRule::tangent(z.imag())});
  const auto add = [](const Dual& part, const Real& more) {
    return ChainRule::pair(ChainRule::primal(part), ChainRule::tangent(part) + more);
  };
  return {add(y.real(), change.real()), add(y.imag(), change.imag())};
}

/// `f(argument)`, whose derivative at `z` is `slope(z, f(z))`.
template <class T, class F, class Slope>
complex<T> holomorphic(const complex<T>& argument, F f, Slope slope) {
  const auto z = one_order_down(argument);
  const auto y = f(z);
  return has_derivative(argument) ? chained(complex<T>(y), argument, slope(z, y)) : complex<T>(y);
}

template <class T>
complex<T> times_i(const complex<T>& z) {
  return {-z.imag(), z.real()};
}

// One root for each cut keeps the sign of a zero, which 1 - z^2 would lose.
template <class T>
complex<T> asin_slope(const complex<T>& z) {
  return 1.0 / std::sqrt(1.0 - z) / std::sqrt(1.0 + z);
}

template <class T>
complex<T> atanh_slope(const complex<T>& z) {
  return 1.0 / (1.0 - z) / (1.0 + z);
}

// Unlike 1 - tanh^2, it does not cancel in the tails.
template <class T>
complex<T> tanh_slope(const complex<T>& z) {
  const complex<T> inverse = 1.0 / std::cosh(z);
  return inverse * inverse;
}

// Real powers go round exp(w log z), which is NaN at zero and leaves noise on the axes.
complex<double> power_of(const complex<double>& z, const complex<double>& w) {
  constexpr double most_factors = 64;
  if (z == 0.0 && w.real() > 0) return 0;
  if (w.imag() == 0) {
    const double p = w.real();
    if (z.imag() == 0 && z.real() > 0) return {std::pow(z.real(), p), z.imag() * p};
    if (p == std::trunc(p) && std::abs(p) <= most_factors) {
      return std::pow(p < 0 ? 1.0 / z : z, static_cast<int>(std::abs(p)));
    }
  }
  return std::pow(z, w);
}

complex<Real> power_of(const complex<Real>& z, const complex<Real>& w) {
  return complex_power(z, w);
}

}  // namespace

template <class T>
std::complex<T> complex_quotient(const std::complex<T>& a, const std::complex<T>& b) {
  const auto divisor = one_order_down(b);
  const auto y = one_order_down(a) / divisor;
  const auto inverse = 1.0 / divisor;
  const complex<T> result = chained(complex<T>(y), a, inverse);
  return has_derivative(b) ? chained(result, b, -complex_mul0(y, inverse)) : result;
}

template <class T>
std::complex<T> complex_power(const std::complex<T>& base, const std::complex<T>& exponent) {
  const auto z = one_order_down(base);
  const auto w = one_order_down(exponent);
  const auto y = power_of(z, w);
  complex<T> result = y;
  if (has_derivative(base)) result = chained(result, base, complex_mul0(w, power_of(z, w - 1.0)));
  if (has_derivative(exponent)) result = chained(result, exponent, complex_mul0(y, std::log(z)));
  return result;
}

template std::complex<Real> complex_quotient(const std::complex<Real>&, const std::complex<Real>&);
template std::complex<Dual> complex_quotient(const std::complex<Dual>&, const std::complex<Dual>&);
template std::complex<Real> complex_power(const std::complex<Real>&, const std::complex<Real>&);
template std::complex<Dual> complex_power(const std::complex<Dual>&, const std::complex<Dual>&);

namespace {

template <class T>
T modulus_of(const complex<T>& z) {
  return leangrad::hypot(z.real(), z.imag());
}

template <class T>
T phase_of(const complex<T>& z) {
  return ChainRule::shifted(std::arg(plain_value(z)), leangrad::atan2(z.imag(), z.real()));
}

template <class T>
complex<T> projection_of(const complex<T>& z) {
  const bool is_infinite = leangrad::isinf(z.real()) || leangrad::isinf(z.imag());
  return is_infinite ? complex<T>(std::proj(plain_value(z))) : z;
}

}  // namespace
}  // namespace leangrad::detail

#define LEANGRAD_DEFINE_FOR(T, Result, name, ...) \
  template <>                                     \
  Result std::name(const std::complex<T>& z) {    \
    using namespace leangrad::detail;             \
    return __VA_ARGS__;                           \
  }
#define LEANGRAD_REAL_VALUED(name, ...)                                  \
  LEANGRAD_DEFINE_FOR(leangrad::Real, leangrad::Real, name, __VA_ARGS__) \
  LEANGRAD_DEFINE_FOR(leangrad::Dual, leangrad::Dual, name, __VA_ARGS__)
#define LEANGRAD_COMPLEX_VALUED(name, ...)                                             \
  LEANGRAD_DEFINE_FOR(leangrad::Real, std::complex<leangrad::Real>, name, __VA_ARGS__) \
  LEANGRAD_DEFINE_FOR(leangrad::Dual, std::complex<leangrad::Dual>, name, __VA_ARGS__)
// The slope is written in the argument x and the value y.
#define LEANGRAD_HOLOMORPHIC(name, slope)                                          \
  LEANGRAD_COMPLEX_VALUED(name, holomorphic(                                       \
                                    z, [](const auto& x) { return std::name(x); }, \
                                    []([[maybe_unused]] const auto& x,             \
                                       [[maybe_unused]] const auto& y) { return slope; }))

LEANGRAD_REAL_VALUED(abs, modulus_of(z))
LEANGRAD_REAL_VALUED(arg, phase_of(z))
LEANGRAD_COMPLEX_VALUED(proj, projection_of(z))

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
#undef LEANGRAD_COMPLEX_VALUED
#undef LEANGRAD_REAL_VALUED
#undef LEANGRAD_DEFINE_FOR
