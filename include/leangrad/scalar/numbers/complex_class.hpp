/// @file
/// The class `std::complex` of active numbers, and the standard library's ways into its functions.
/// Include leangrad/scalar/complex.hpp.
#pragma once

#include <complex>
#include <concepts>
#include <type_traits>

#include "leangrad/scalar/real.hpp"

/// @cond
namespace leangrad::detail {

template <class X>
struct Parts {
  using Type = X;
};
template <class T>
struct Parts<std::complex<T>> {
  using Type = T;
};

/// The type of the parts of a complex number, and any other type itself.
template <class X>
using PartOf = typename Parts<X>::Type;

template <class X>
concept ComplexNumber = !std::same_as<X, PartOf<X>>;

/// An active number, or a complex number of those.
template <class X>
concept ActiveParts = Active<PartOf<X>>;

template <class X>
concept ActiveComplex = ComplexNumber<X> && ActiveParts<X>;

/// Operands that the standard library would refuse, because their parts differ in type.
template <class A, class B>
concept MixedParts = Mixed<PartOf<A>, PartOf<B>> && !std::same_as<PartOf<A>, PartOf<B>>;

template <class A, class B>
concept MixedComplex = MixedParts<A, B> &&(ComplexNumber<A> || ComplexNumber<B>);

template <class A, class B>
using WidestComplex = std::complex<Widest<PartOf<A>, PartOf<B>>>;

/// `x` with parts that also hold those of an `Other`.
template <class Other, class X>
auto widened(const X& x) {
  using Wide = WidestComplex<X, Other>;
  return static_cast<std::conditional_t<ComplexNumber<X>, Wide, PartOf<Wide>>>(x);
}

template <class T>
bool has_derivative(const std::complex<T>& z) {
  return has_derivative(z.real()) || has_derivative(z.imag());
}

/// The value of a number, which is complex if that is.
template <class X>
auto plain_value(const X& x) {
  if constexpr (ComplexNumber<X>) {
    return std::complex<double>(value_of(x.real()), value_of(x.imag()));
  } else {
    return value_of(x);
  }
}

/// The active types that cannot be listed, and so have overloads in place of specialisations.
template <class T>
concept OnDemand = Active<T> && !Precompiled<T>;

// These are defined in complex.hpp.
template <class T>
struct ComplexFunctions;

template <class T>
std::complex<T> complex_quotient(const std::complex<T>& a, const std::complex<T>& b);

template <class T>
std::complex<T> complex_power(const std::complex<T>& base, const std::complex<T>& exponent);

}  // namespace leangrad::detail

namespace std {

// It differs from the general template in taking a plain number implicitly, and in its division.
template <leangrad::detail::Active T>
class complex<T> {
 public:
  using value_type = T;

  constexpr complex(const T& re = T(), const T& im = T()) : real_(re), imag_(im) {}
  template <class U>
  requires leangrad::Number<U> || leangrad::detail::Active<U>
  constexpr complex(const U& re) : real_(re) {}
  template <class U>
  constexpr complex(const complex<U>& z) : real_(z.real()), imag_(z.imag()) {}

  constexpr T real() const { return real_; }
  constexpr T imag() const { return imag_; }
  constexpr void real(const T& re) { real_ = re; }
  constexpr void imag(const T& im) { imag_ = im; }

  complex& operator+=(const T& x) { return *this = {real_ + x, imag_}; }
  complex& operator-=(const T& x) { return *this = {real_ - x, imag_}; }
  complex& operator*=(const T& x) { return *this = {real_ * x, imag_ * x}; }
  complex& operator/=(const T& x) { return *this = {real_ / x, imag_ / x}; }

  template <class U>
  complex& operator+=(const complex<U>& z) {
    return *this = {real_ + z.real(), imag_ + z.imag()};
  }
  template <class U>
  complex& operator-=(const complex<U>& z) {
    return *this = {real_ - z.real(), imag_ - z.imag()};
  }
  template <class U>
  complex& operator*=(const complex<U>& z) {
    return *this = {real_ * z.real() - imag_ * z.imag(), real_ * z.imag() + imag_ * z.real()};
  }
  template <class U>
  complex& operator/=(const complex<U>& z) {
    return *this = leangrad::detail::complex_quotient<T>(*this, z);
  }

 private:
  T real_, imag_;
};

// Calls X(name, ...) for each function of one complex number whose result is complex too.
// clang-format off
#define LEANGRAD_COMPLEX_FUNCTIONS(X, ...)                                                   \
  X(proj, __VA_ARGS__) X(sqrt, __VA_ARGS__) X(exp, __VA_ARGS__) X(log, __VA_ARGS__)          \
  X(log10, __VA_ARGS__) X(sin, __VA_ARGS__) X(cos, __VA_ARGS__) X(tan, __VA_ARGS__)          \
  X(asin, __VA_ARGS__) X(acos, __VA_ARGS__) X(atan, __VA_ARGS__) X(sinh, __VA_ARGS__)        \
  X(cosh, __VA_ARGS__) X(tanh, __VA_ARGS__) X(asinh, __VA_ARGS__) X(acosh, __VA_ARGS__)      \
  X(atanh, __VA_ARGS__)
// clang-format on

// Specialisations serve every call, even a qualified one in a template that came before them.
#define LEANGRAD_SPECIALISE(name, T, Result) \
  template <>                                \
  Result name(const complex<T>& z);

#define LEANGRAD_SPECIALISE_ALL(T)                                            \
  LEANGRAD_SPECIALISE(abs, T, T)                                              \
  LEANGRAD_SPECIALISE(arg, T, T)                                              \
  LEANGRAD_COMPLEX_FUNCTIONS(LEANGRAD_SPECIALISE, T, complex<T>)              \
  template <>                                                                 \
  inline complex<T> pow(const complex<T>& base, const complex<T>& exponent) { \
    return leangrad::detail::complex_power<T>(base, exponent);                \
  }

// Only libstdc++ has these forms. Its last would silently take std::pow(z, 1.5) as std::pow(z, 1),
// and is chosen only where a qualified call cannot see the overloads in this file.
#define LEANGRAD_SPECIALISE_POWERS(T)                                                          \
  template <>                                                                                  \
  inline complex<T> pow(const complex<T>& base, const T& exponent) {                           \
    return leangrad::detail::complex_power<T>(base, exponent);                                 \
  }                                                                                            \
  template <>                                                                                  \
  inline complex<T> pow(const T& base, const complex<T>& exponent) {                           \
    return leangrad::detail::complex_power<T>(base, exponent);                                 \
  }                                                                                            \
  template <>                                                                                  \
  [[deprecated(                                                                                \
      "leangrad: this makes the exponent an int. Call pow without std::.")]] inline complex<T> \
  pow<T>(const complex<T>& base, int exponent) {                                               \
    return leangrad::detail::complex_power<T>(base, exponent);                                 \
  }

#ifdef __GLIBCXX__
LEANGRAD_SPECIALISE_POWERS(leangrad::Real)
LEANGRAD_SPECIALISE_POWERS(leangrad::Dual)
#endif
LEANGRAD_SPECIALISE_ALL(leangrad::Real)
LEANGRAD_SPECIALISE_ALL(leangrad::Dual)

#undef LEANGRAD_SPECIALISE_POWERS
#undef LEANGRAD_SPECIALISE_ALL
#undef LEANGRAD_SPECIALISE

// With their return types spelled out, these would have the symbols of those that they outrank.
#define LEANGRAD_OVERLOAD(name, ...)                       \
  template <leangrad::detail::OnDemand T>                  \
  auto name(const complex<T>& z) {                         \
    return leangrad::detail::ComplexFunctions<T>::name(z); \
  }
#define LEANGRAD_OVERLOAD_POWER(Base, Exponent)                \
  template <leangrad::detail::OnDemand T>                      \
  auto pow(const Base& base, const Exponent& exponent) {       \
    return leangrad::detail::complex_power<T>(base, exponent); \
  }

LEANGRAD_OVERLOAD(abs, )
LEANGRAD_OVERLOAD(arg, )
LEANGRAD_COMPLEX_FUNCTIONS(LEANGRAD_OVERLOAD, )
LEANGRAD_OVERLOAD_POWER(complex<T>, complex<T>)
LEANGRAD_OVERLOAD_POWER(complex<T>, T)
LEANGRAD_OVERLOAD_POWER(T, complex<T>)

#undef LEANGRAD_OVERLOAD_POWER
#undef LEANGRAD_OVERLOAD

template <leangrad::detail::Active T>
auto pow(const complex<T>& base, int exponent) {
  return leangrad::detail::complex_power<T>(base, exponent);
}

template <class A, class B>
requires leangrad::detail::MixedComplex<A, B>
auto pow(const A& base, const B& exponent) {
  using Wide = leangrad::detail::WidestComplex<A, B>;
  return leangrad::detail::complex_power(Wide(base), Wide(exponent));
}

template <leangrad::detail::ScalarOperand A, leangrad::detail::ScalarOperand B>
requires leangrad::detail::MixedParts<A, B>
auto polar(const A& length, const B& angle) {
  using T = leangrad::detail::Widest<A, B>;
  return std::polar(T(length), T(angle));
}

}  // namespace std

namespace leangrad::reals {

#define LEANGRAD_MIX(op)                                          \
  template <class A, class B>                                     \
  requires detail::MixedComplex<A, B> detail::WidestComplex<A, B> \
  operator op(const A& a, const B& b) { return detail::widened<B>(a) op detail::widened<A>(b); }

LEANGRAD_MIX(+)
LEANGRAD_MIX(-)
LEANGRAD_MIX(*)
LEANGRAD_MIX(/)

#undef LEANGRAD_MIX

template <class A, class B>
requires detail::MixedComplex<A, B>
bool operator==(const A& a, const B& b) { return detail::widened<B>(a) == detail::widened<A>(b); }

}  // namespace leangrad::reals
/// @endcond
