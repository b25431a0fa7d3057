/// @file
/// The number types that differentiate ordinary scalar code.
///
/// Code that is a template over its number type needs no rewriting: gradient() calls it with Real,
/// which records each operation, and then runs that record backwards.
/// @code
/// auto f = [](const auto& x) { return x[0] * exp(x[1]); };              // exp, and not std::exp
/// std::vector<double> slopes = lg::gradient(f, std::vector{2.0, 0.0});  // 1, 2
/// @endcode
#pragma once

#include <compare>
#include <iosfwd>
#include <limits>
#include <type_traits>

#include "leangrad/scalar/numbers/chain.hpp"
#include "leangrad/scalar/numbers/formulas.hpp"

namespace leangrad {

namespace detail {

/// Tells check_gradient(), if that is running, of a comparison between equal values.
[[gnu::cold]] void note_tie(double value) noexcept;

/// Whether two numbers are known to vary alike, so that a tie of theirs holds at nearby points too.
template <class A, class B>
LEANGRAD_INLINE constexpr bool vary_alike(const A& a, const B& b) {
  if constexpr (Is<A, Real> && Is<B, Real>) {
    using Rule = ChainRule<Real>;
    if ((Rule::node(a) ^ Rule::node(b)) <= scaled && Rule::slope(a) == Rule::slope(b)) return true;
  }
  return !has_derivative(a) && !has_derivative(b);
}

template <class A, class B>
LEANGRAD_INLINE constexpr void watch_tie(const A& a, const B& b) {
  if (value_of(a) == value_of(b) && !vary_alike(a, b)) [[unlikely]]
    note_tie(value_of(a));
}

template <int Sign, class A, class B>
LEANGRAD_INLINE Widest<A, B> signed_sum(const A& left, const B& right) {
  using T = Widest<A, B>;
  const auto& a = operand_of<T>(left);
  const auto& b = operand_of<T>(right);
  Inner<T> y;
  if constexpr (Sign > 0) {
    y = inner_of<T>(a) + inner_of<T>(b);
  } else {
    y = inner_of<T>(a) - inner_of<T>(b);
  }
  if constexpr (!Is<decltype(b), T>) {
    return ChainRule<T>::like(y, a);
  } else if constexpr (!Is<decltype(a), T>) {
    return Sign > 0 ? ChainRule<T>::like(y, b) : ChainRule<T>::negated(y, b);
  } else {
    return ChainRule<T>::template sum<Sign>(y, a, b);
  }
}

}  // namespace detail

namespace reals {

/// Negation.
template <detail::Active T>
LEANGRAD_INLINE T operator-(const T& a) {
  return detail::ChainRule<T>::negated(-detail::inner(a), a);
}
/// Negation, also of what converts to a Real.
LEANGRAD_INLINE Real operator-(const Real& a) { return operator-<Real>(a); }

/// Sum.
template <class A, class B>
requires detail::Mixed<A, B> LEANGRAD_INLINE detail::Widest<A, B>
operator+(const A& a, const B& b) { return detail::signed_sum<1>(a, b); }

/// Difference.
template <class A, class B>
requires detail::Mixed<A, B> LEANGRAD_INLINE detail::Widest<A, B>
operator-(const A& a, const B& b) { return detail::signed_sum<-1>(a, b); }

/// Product.
template <class A, class B>
requires detail::Mixed<A, B> LEANGRAD_INLINE detail::Widest<A, B>
operator*(const A& left, const B& right) {
  using T = detail::Widest<A, B>;
  const auto& a = detail::operand_of<T>(left);
  const auto& b = detail::operand_of<T>(right);
  return detail::chain_product<T>(detail::inner_of<T>(a) * detail::inner_of<T>(b), a, b);
}

/// Quotient.
template <class A, class B>
requires detail::Mixed<A, B> LEANGRAD_INLINE detail::Widest<A, B>
operator/(const A& left, const B& right) {
  using T = detail::Widest<A, B>;
  const auto& a = detail::operand_of<T>(left);
  const auto& b = detail::operand_of<T>(right);
  const detail::Inner<T> y = detail::inner_of<T>(a) / detail::inner_of<T>(b);
  const auto inverse = 1 / detail::inner_of<T>(b);
  if constexpr (!detail::Is<decltype(b), T>) {
    return detail::chain(y, a, inverse);
  } else if constexpr (!detail::Is<decltype(a), T>) {
    return detail::chain(y, b, -detail::product0(y, inverse));
  } else {
    return detail::chain(y, a, inverse, b, -detail::product0(y, inverse));
  }
}

/// @cond
template <detail::Active T, detail::StandsFor<T> U>
T operator+(const T& a, const U& b) {
  return a + static_cast<T>(b);
}
template <detail::Active T, detail::StandsFor<T> U>
T operator+(const U& a, const T& b) {
  return static_cast<T>(a) + b;
}
template <detail::Active T, detail::StandsFor<T> U>
T operator-(const T& a, const U& b) {
  return a - static_cast<T>(b);
}
template <detail::Active T, detail::StandsFor<T> U>
T operator-(const U& a, const T& b) {
  return static_cast<T>(a) - b;
}
/// @endcond

/// Whether the values are equal.
template <class A, class B>
requires detail::Mixed<A, B> LEANGRAD_INLINE constexpr bool operator==(const A& a, const B& b) {
  detail::watch_tie(a, b);
  return detail::ieee::equal(value_of(a), value_of(b));
}

/// The order of the values.
template <class A, class B>
requires detail::Mixed<A, B> LEANGRAD_INLINE constexpr std::partial_ordering operator<=>(
    const A& a, const B& b) {
  if (detail::ieee::hides_nan(value_of(a), value_of(b))) return std::partial_ordering::unordered;
  detail::watch_tie(a, b);
  return value_of(a) <=> value_of(b);
}

/// Writes the value, as for a `double`.
template <class Char, class Traits, detail::Active T>
std::basic_ostream<Char, Traits>& operator<<(std::basic_ostream<Char, Traits>& out, const T& x) {
  return out << x.value();
}

/// Reads a constant, as for a `double`.
template <class Char, class Traits, detail::Active T>
std::basic_istream<Char, Traits>& operator>>(std::basic_istream<Char, Traits>& in, T& x) {
  if (double value = 0; in >> value) x = value;
  return in;
}

}  // namespace reals

namespace detail {

template <class T>
struct ActiveLimits : std::numeric_limits<double> {
  static constexpr bool is_iec559 = false;
  static constexpr T min() noexcept { return numeric_limits::min(); }
  static constexpr T max() noexcept { return numeric_limits::max(); }
  static constexpr T lowest() noexcept { return numeric_limits::lowest(); }
  static constexpr T epsilon() noexcept { return numeric_limits::epsilon(); }
  static constexpr T round_error() noexcept { return numeric_limits::round_error(); }
  static constexpr T infinity() noexcept { return numeric_limits::infinity(); }
  static constexpr T quiet_NaN() noexcept { return numeric_limits::quiet_NaN(); }
  static constexpr T signaling_NaN() noexcept { return numeric_limits::signaling_NaN(); }
  static constexpr T denorm_min() noexcept { return numeric_limits::denorm_min(); }
};

}  // namespace detail
}  // namespace leangrad

/// @cond
// Eigen's defaults would compile, and drop derivatives at zeros. These make that an error.
namespace Eigen {
template <class T>
struct NumTraits;
template <class S>
struct NumTraits<leangrad::reals::Taped<S>>;  // Include <leangrad/eigen.hpp> to use it with Eigen.
template <class S, std::size_t Width, class Tag>
struct NumTraits<leangrad::reals::Forward<S, Width, Tag>>;  // Include <leangrad/eigen.hpp>.
}  // namespace Eigen

template <class S>
struct std::numeric_limits<leangrad::reals::Taped<S>>
    : leangrad::detail::ActiveLimits<leangrad::reals::Taped<S>> {};
template <class S, std::size_t Width, class Tag>
struct std::numeric_limits<leangrad::reals::Forward<S, Width, Tag>>
    : leangrad::detail::ActiveLimits<leangrad::reals::Forward<S, Width, Tag>> {};
/// @endcond
