#include "leangrad/scalar/complex.hpp"

#include <cmath>

namespace leangrad::detail {

// Real powers go round exp(w log z), which is NaN at zero and leaves noise on the axes.
template <>
std::complex<double> complex_power(const std::complex<double>& base,
                                   const std::complex<double>& exponent) {
  constexpr double most_factors = 64;
  if (base == 0.0 && exponent.real() > 0) return 0;
  if (exponent.imag() == 0) {
    const double p = exponent.real();
    if (base.imag() == 0 && base.real() > 0) return {std::pow(base.real(), p), base.imag() * p};
    if (p == std::trunc(p) && std::abs(p) <= most_factors) {
      return std::pow(p < 0 ? 1.0 / base : base, static_cast<int>(std::abs(p)));
    }
  }
  return std::pow(base, exponent);
}

template std::complex<Real> complex_quotient(const std::complex<Real>&, const std::complex<Real>&);
template std::complex<Dual> complex_quotient(const std::complex<Dual>&, const std::complex<Dual>&);
template std::complex<Real> complex_power(const std::complex<Real>&, const std::complex<Real>&);
template std::complex<Dual> complex_power(const std::complex<Dual>&, const std::complex<Dual>&);

}  // namespace leangrad::detail

#define LEANGRAD_DEFINE(name, T, Result)                   \
  template <>                                              \
  Result std::name(const std::complex<T>& z) {             \
    return leangrad::detail::ComplexFunctions<T>::name(z); \
  }
#define LEANGRAD_DEFINE_ALL(T) \
  LEANGRAD_DEFINE(abs, T, T)   \
  LEANGRAD_DEFINE(arg, T, T)   \
  LEANGRAD_COMPLEX_FUNCTIONS(LEANGRAD_DEFINE, T, std::complex<T>)

LEANGRAD_DEFINE_ALL(leangrad::Real)
LEANGRAD_DEFINE_ALL(leangrad::Dual)

#undef LEANGRAD_DEFINE_ALL
#undef LEANGRAD_DEFINE
