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

#include <array>
#include <bit>
#include <compare>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <span>
#include <type_traits>
#include <utility>

#include "leangrad/ops/call.hpp"
#include "leangrad/scalar/classify.hpp"
#include "leangrad/scalar/cursor.hpp"

namespace leangrad {

namespace reals {
class Real;
class Dual;
}  // namespace reals

namespace detail {

struct ChainRule;

template <>
inline constexpr bool is_active<reals::Real> = true;
template <>
inline constexpr bool is_active<reals::Dual> = true;

template <class T>
concept ScalarOperand = Active<T> || std::is_convertible_v<T, double>;

/// What stands for a `T` without being one, as Eigen's product of a row and a column does.
template <class U, class T>
concept StandsFor = !ScalarOperand<U> && std::is_convertible_v<U, T>;

}  // namespace detail

/// The home of Real and Dual. Argument-dependent lookup finds their mathematics here, and not the
/// rest of the library, whose names would clash with those in users' code.
namespace reals {

/// What Real and Dual share: they compare and convert by value, and assign as numbers do.
template <class T>
class Arithmetic {
 public:
  /// The value, without its derivative.
  template <Number N>
  constexpr explicit operator N() const {
    return static_cast<N>(static_cast<const T&>(*this).value());
  }

  /// Adds.
  template <class U>
  LEANGRAD_INLINE T& operator+=(const U& b) requires std::is_convertible_v<U, T> {
    return self() = self() + operand(b);
  }
  /// Subtracts.
  template <class U>
  LEANGRAD_INLINE T& operator-=(const U& b) requires std::is_convertible_v<U, T> {
    return self() = self() - operand(b);
  }
  /// Multiplies.
  template <class U>
  LEANGRAD_INLINE T& operator*=(const U& b) requires std::is_convertible_v<U, T> {
    return self() = self() * operand(b);
  }
  /// Divides.
  template <class U>
  LEANGRAD_INLINE T& operator/=(const U& b) requires std::is_convertible_v<U, T> {
    return self() = self() / operand(b);
  }

  T& operator++() { return *this += 1; }                           ///< Adds one.
  T& operator--() { return *this -= 1; }                           ///< Subtracts one.
  T operator++(int) { return std::exchange(self(), self() + 1); }  ///< Gives the old number.
  T operator--(int) { return std::exchange(self(), self() - 1); }  ///< Gives the old number.
  T operator+() const { return static_cast<const T&>(*this); }     ///< The same number.

 private:
  T& self() { return static_cast<T&>(*this); }

  template <class U>
  static std::conditional_t<detail::ScalarOperand<U>, const U&, T> operand(const U& b) {
    return b;
  }
};

/// A `double` that records its derivative. gradient() and jacobian() call a function with it.
///
/// It mixes with built-in numbers and compares by value, so a branch is differentiated as it is
/// taken. Call the functions of `<cmath>` on it without `std::`. value_of() gives the plain number.
///
/// One that depends on the inputs of such a call lasts as long as that call, on that thread.
/// Computing with it anywhere else throws TapeError. A constant can be used anywhere.
class Real : public Arithmetic<Real> {
 public:
  /// Zero.
  constexpr Real() = default;
  /// A constant.
  constexpr Real(double value) : value_(value) {}
  /// A constant, from an integer that may be in braces.
  template <Integer N>
  constexpr Real(N value) : value_(static_cast<double>(value)) {}

  /// The value, without its derivative.
  constexpr double value() const { return value_; }
  /// Whether it is known to have no derivative.
  constexpr bool is_constant() const { return node_ == detail::no_node; }

 private:
  friend struct detail::ChainRule;
  constexpr Real(double value, double slope, detail::NodeId node)
      : value_(value), slope_(slope), node_(node) {}

  // It varies as `slope_` times the node does, so a function of one variable records nothing.
  double value_ = 0;
  double slope_ = 0;  // Finite and not zero, unless this is a constant.
  detail::NodeId node_ = detail::no_node;
};

/// The number type of second derivatives: a Real with its rate of change along one direction.
/// hessian(), hvp() and apply_scalar() call a generic function with it. It does all that Real does.
class Dual : public Arithmetic<Dual> {
 public:
  /// Zero.
  constexpr Dual() = default;
  /// A constant.
  template <class U>
  requires std::is_convertible_v<U, Real> &&(!std::is_same_v<U, Dual>)constexpr Dual(const U& value)
      : primal_(value) {}

  /// Converts a constant.
  /// @throws TapeError If it is not one, since the second derivative would be lost.
  operator Real() const;

  /// The value, without its derivatives.
  constexpr double value() const { return primal_.value(); }
  /// Whether it is known to have no derivative.
  constexpr bool is_constant() const {
    return primal_.is_constant() && tangent_.is_constant() &&
           detail::ieee::equal(tangent_.value(), 0);
  }

 private:
  friend struct detail::ChainRule;

  Real primal_;
  Real tangent_;
};

}  // namespace reals

using reals::Dual;
using reals::Real;

/// The value of a number, a Real or a Dual, for code that is generic in its number type.
template <detail::ScalarOperand T>
constexpr double value_of(const T& x) {
  return static_cast<double>(x);
}

namespace detail {

/// Operands whose result is a Real or a Dual.
template <class... Operands>
concept Mixed = (Active<Operands> || ...) && (ScalarOperand<Operands> && ...);
template <class... Operands>
concept FirstOrder = Mixed<Operands...> && !(Is<Operands, Dual> || ...);
template <class... Operands>
concept SecondOrder = Mixed<Operands...> &&(Is<Operands, Dual> || ...);

/// The type that holds all of these.
template <class... Operands>
using Widest = std::conditional_t<(Is<Operands, Dual> || ...), Dual,
                                  std::conditional_t<(Is<Operands, Real> || ...), Real, double>>;

constexpr double product0(double a, double b) {
  return ieee::equal(a, 0) || ieee::equal(b, 0) ? 0 : a * b;
}

/// The chain rule, and the library's way into Real and Dual.
struct ChainRule {
  static Real make(double value, NodeId node, double slope = 1) { return {value, slope, node}; }
  static NodeId node(const Real& x) { return x.node_; }
  static double slope(const Real& x) { return x.slope_; }

  static Dual pair(const Real& primal, const Real& tangent) {
    Dual x(primal);
    x.tangent_ = tangent;
    return x;
  }
  static const Real& primal(const Dual& x) { return x.primal_; }
  static const Real& tangent(const Dual& x) { return x.tangent_; }

  /// Another value with the derivatives of `x`.
  LEANGRAD_INLINE static Real shifted(double value, const Real& x) {
    require_usable(x);
    return {value, x.slope_, x.node_};
  }
  static Dual shifted(double value, const Dual& x) {
    return pair(shifted(value, x.primal_), x.tangent_);
  }

  LEANGRAD_INLINE static Real negated(double value, const Real& x) {
    require_usable(x);
    return {value, -x.slope_, x.node_};
  }

  /// A function of one variable.
  LEANGRAD_INLINE static Real of(double value, const Real& x, double partial) {
    const double slope = partial * x.slope_;
    if (are_current(x.node_, x.node_) && is_ordinary(slope)) [[likely]] {
      return {value, slope, x.node_};
    }
    return {value, 1, x.is_constant() ? no_node : record_extreme(x.node_, x.slope_, partial)};
  }

  /// A function of two.
  LEANGRAD_INLINE static Real of(double value, const Real& a, double partial_a, const Real& b,
                                 double partial_b) {
    if (are_current(a.node_, b.node_)) [[likely]] {
      return {value, 1, record(a.node_, partial_a * a.slope_, b.node_, partial_b * b.slope_)};
    }
    if (a.is_constant()) return of(value, b, partial_b);
    if (!b.is_constant()) throw_foreign_real();
    return of(value, a, partial_a);
  }

  /// A function of any number.
  static Real of(double value, std::span<const Real> operands, std::span<const double> partials);

  LEANGRAD_INLINE static void require_usable(const Real& x) {
    if (!are_current(x.node_, x.node_) && !x.is_constant()) throw_foreign_real();
  }

 private:
  // Whether it is neither zero, infinite nor NaN, even under -ffast-math.
  LEANGRAD_INLINE static bool is_ordinary(double slope) {
    return (std::bit_cast<std::uint64_t>(slope) << 1) - 1 < (std::uint64_t{0x7ff} << 53) - 1;
  }
};

Real call_scalar(const Function& function, std::span<const Real> operands);
Dual call_scalar(const Function& function, std::span<const Dual> operands);

template <class... Operands>
struct ScalarCall {
  static_assert(Mixed<Operands...>,
                "leangrad: a Real cannot meet a Tensor. Run the scalar code with apply_scalar.");
  using Result = Widest<Operands...>;

  template <class NumberResult>
  static auto call(const Function& function, const std::remove_cvref_t<Operands>&... operands) {
    const Result result = call_scalar(function, std::array{Result(operands)...});
    return static_cast<std::conditional_t<std::is_same_v<NumberResult, bool>, bool, Result>>(
        result);
  }
};

[[noreturn]] void throw_blue_norm_at_zero();

Dual dual_sum(const Dual& a, const Dual& b);
Dual dual_difference(const Dual& a, const Dual& b);
Dual dual_product(const Dual& a, const Dual& b);
Dual dual_quotient(const Dual& a, const Dual& b);

}  // namespace detail

namespace reals {

/// Negation.
LEANGRAD_INLINE Real operator-(const Real& a) { return detail::ChainRule::negated(-a.value(), a); }
/// Negation.
Dual operator-(const Dual& a);

/// Sum.
template <class A, class B>
requires detail::Mixed<A, B> LEANGRAD_INLINE detail::Widest<A, B>
operator+(const A& a, const B& b) {
  const double y = value_of(a) + value_of(b);
  if constexpr (!detail::Active<A>) {
    return detail::ChainRule::shifted(y, b);
  } else if constexpr (!detail::Active<B>) {
    return detail::ChainRule::shifted(y, a);
  } else if constexpr (detail::SecondOrder<A, B>) {
    return detail::dual_sum(a, b);
  } else {
    return detail::ChainRule::of(y, a, 1, b, 1);
  }
}

/// Difference.
template <class A, class B>
requires detail::Mixed<A, B> LEANGRAD_INLINE detail::Widest<A, B>
operator-(const A& a, const B& b) {
  const double y = value_of(a) - value_of(b);
  if constexpr (!detail::Active<B>) {
    return detail::ChainRule::shifted(y, a);
  } else if constexpr (detail::SecondOrder<A, B>) {
    return detail::dual_difference(a, b);
  } else if constexpr (!detail::Active<A>) {
    return detail::ChainRule::negated(y, b);
  } else {
    return detail::ChainRule::of(y, a, 1, b, -1);
  }
}

/// Product.
template <class A, class B>
requires detail::Mixed<A, B> LEANGRAD_INLINE detail::Widest<A, B>
operator*(const A& a, const B& b) {
  const double y = value_of(a) * value_of(b);
  if constexpr (detail::SecondOrder<A, B>) {
    return detail::dual_product(a, b);
  } else if constexpr (!detail::Active<A>) {
    return detail::ChainRule::of(y, b, value_of(a));
  } else if constexpr (!detail::Active<B>) {
    return detail::ChainRule::of(y, a, value_of(b));
  } else {
    return detail::ChainRule::of(y, a, b.value(), b, a.value());
  }
}

/// Quotient.
template <class A, class B>
requires detail::Mixed<A, B> LEANGRAD_INLINE detail::Widest<A, B>
operator/(const A& a, const B& b) {
  const double y = value_of(a) / value_of(b);
  const double inverse = 1 / value_of(b);
  if constexpr (detail::SecondOrder<A, B>) {
    return detail::dual_quotient(a, b);
  } else if constexpr (!detail::Active<B>) {
    return detail::ChainRule::of(y, a, inverse);
  } else {
    return detail::ChainRule::of(y, a, inverse, b, -detail::product0(y, inverse));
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
requires detail::Mixed<A, B>
constexpr bool operator==(const A& a, const B& b) {
  return detail::ieee::equal(value_of(a), value_of(b));
}

/// The order of the values.
template <class A, class B>
requires detail::Mixed<A, B>
constexpr std::partial_ordering operator<=>(const A& a, const B& b) {
  if (detail::ieee::hides_nan(value_of(a), value_of(b))) return std::partial_ordering::unordered;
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
template <>
struct NumTraits<leangrad::Real>;  // Include <leangrad/eigen.hpp> to use Real with Eigen.
template <>
struct NumTraits<leangrad::Dual>;  // Include <leangrad/eigen.hpp> to use Dual with Eigen.
}  // namespace Eigen

template <>
struct std::numeric_limits<leangrad::Real> : leangrad::detail::ActiveLimits<leangrad::Real> {};
template <>
struct std::numeric_limits<leangrad::Dual> : leangrad::detail::ActiveLimits<leangrad::Dual> {};
/// @endcond
