/// @file
/// What the active number types share, and which of them holds a mix. Include
/// leangrad/scalar/real.hpp.
///
/// Each adds one kind of derivative to an *inner* number, which is a `double` or is active itself.
/// So a function's derivative is written once, in inner numbers, and serves every depth.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include "leangrad/ops/call.hpp"
#include "leangrad/scalar/numbers/classify.hpp"

/// @cond
// A call costs more than recording does, but the compilers think the operators too long to inline.
#ifdef __OPTIMIZE__
#define LEANGRAD_INLINE [[gnu::always_inline]] inline
#else
#define LEANGRAD_INLINE inline
#endif
/// @endcond

namespace leangrad {

/// The home of the active number types. Argument-dependent lookup finds their mathematics here, and
/// not the rest of the library, whose names would clash with those in users' code.
namespace reals {

template <class S>
class Taped;
template <class S, std::size_t Width, class Tag>
class Forward;

/// @cond
// The types that a call has in hand tell its perturbation from that of any enclosing call.
template <class... Call>
struct Perturbation;
/// @endcond

}  // namespace reals

namespace detail {

/// A number with its rate of change along the direction of a Hessian-vector product.
template <class S>
using Jet = reals::Forward<S, 1, reals::Perturbation<S>>;

}  // namespace detail

/// A `double` that records its derivative. gradient() and jacobian() call a function with it.
///
/// It mixes with built-in numbers and compares by value, so a branch is differentiated as it is
/// taken. Call the functions of `<cmath>` on it without `std::`. value_of() gives the plain number.
///
/// One that depends on the inputs of such a call lasts as long as that call, on that thread.
/// Computing with it anywhere else throws TapeError. A constant can be used anywhere.
using Real = reals::Taped<double>;

/// The number type of second derivatives: a Real whose value and partial derivatives each carry
/// their rate of change along one direction. hessian(), hvp() and apply_scalar() call a generic
/// function with it. It does all that Real does.
using Dual = reals::Taped<detail::Jet<double>>;

namespace reals {
using leangrad::Dual;
using leangrad::Real;
}  // namespace reals

namespace detail {

template <class S>
inline constexpr bool is_active<reals::Taped<S>> = true;
template <class S, std::size_t Width, class Tag>
inline constexpr bool is_active<reals::Forward<S, Width, Tag>> = true;

template <class T>
inline constexpr bool is_taped = false;
template <class S>
inline constexpr bool is_taped<reals::Taped<S>> = true;

template <class T>
concept ScalarOperand = Active<T> || std::is_convertible_v<T, double>;

/// Operands whose result is active.
template <class... Operands>
concept Mixed = (Active<Operands> || ...) && (ScalarOperand<Operands> && ...);

/// What stands for a `T` without being one, as Eigen's product of a row and a column does.
template <class U, class T>
concept StandsFor = !ScalarOperand<U> && std::is_convertible_v<U, T>;

/// The types whose heavier code is compiled into the library.
template <class T>
concept Precompiled = Is<T, Real> || Is<T, Dual>;

/// The library's way into an active type. Each has these, where `y` is the result's inner number:
/// - `inner(x)`, and `varies(x)`, which says whether this type's own derivative may be nonzero;
/// - `like(y, x)` and `negated(y, x)`, with the derivative of `x` or its negative;
/// - `of(y, x, partial)` and `of(y, a, partial_a, b, partial_b)`;
/// - `sum<Sign>(y, a, b)`, for partial derivatives of 1 and `Sign`.
template <class T>
struct ChainRule;

template <class T>
struct InnerOf {
  using Type = double;
};
template <class S>
struct InnerOf<reals::Taped<S>> {
  using Type = S;
};
template <class S, std::size_t Width, class Tag>
struct InnerOf<reals::Forward<S, Width, Tag>> {
  using Type = S;
};

template <class T>
using Inner = typename InnerOf<std::remove_cvref_t<T>>::Type;

template <class T, class Tag>
struct Unperturbed {
  using Type = T;
};
template <class S, std::size_t Width, class Own, class Tag>
struct Unperturbed<reals::Forward<S, Width, Own>, Tag> {
  using Type = std::conditional_t<std::is_same_v<Own, Tag>, S,
                                  reals::Forward<typename Unperturbed<S, Tag>::Type, Width, Own>>;
};

/// `T` without the tangents of one perturbation. Perturbations commute, so it may lie at any depth.
template <class T, class Tag>
using Without = typename Unperturbed<T, Tag>::Type;

/// Whether a `T` can keep every derivative that a `U` may have.
template <class T, class U>
inline constexpr bool holds = !Active<U>;
template <class S, class U>
inline constexpr bool holds<reals::Taped<S>, U> = std::is_same_v<reals::Taped<S>, U> || holds<S, U>;
template <class S, std::size_t Width, class Tag, class U>
inline constexpr bool holds<reals::Forward<S, Width, Tag>, U> = holds<S, Without<U, Tag>>;

template <class A, class B>
constexpr auto wider();

template <class A, class B>
using Wider = typename decltype(wider<A, B>())::type;

template <class B, class S, std::size_t Width, class Tag>
auto around(const reals::Forward<S, Width, Tag>* a)
    -> std::type_identity<reals::Forward<Wider<S, Without<B, Tag>>, Width, Tag>>;

template <class A, class B>
constexpr auto wider() {
  if constexpr (holds<A, B>) {
    return std::type_identity<std::conditional_t<Active<A>, A, double>>();
  } else if constexpr (holds<B, A>) {
    return std::type_identity<B>();
  } else if constexpr (!is_taped<A>) {
    return decltype(around<B>(static_cast<A*>(nullptr)))();
  } else if constexpr (!is_taped<B>) {
    return decltype(around<A>(static_cast<B*>(nullptr)))();
  } else {
    // Two streams cannot be merged, so the smaller number must turn out to be constant.
    return std::type_identity<std::conditional_t<(sizeof(A) >= sizeof(B)), A, B>>();
  }
}

template <class... Operands>
struct WidestOf {
  using Type = double;
};
template <class First, class... Rest>
struct WidestOf<First, Rest...> {
  using Type = Wider<std::remove_cvref_t<First>, typename WidestOf<Rest...>::Type>;
};

/// The type of a result with these operands: `double`, unless one of them is active.
template <class... Operands>
using Widest = typename WidestOf<Operands...>::Type;

// These are defined in chain.hpp, since each needs all the types, and each type needs them.

/// `x` as a `T`. Throws TapeError if a derivative would be lost.
template <class T, class U>
constexpr T converted_to(const U& x);

/// Whether `x` is zero and has no derivative.
template <class X>
constexpr bool is_zero(const X& x);

/// Whether no part of `x` is infinite or NaN.
template <class X>
constexpr bool is_bounded(const X& x);

/// A product in which zero times anything is zero.
template <class A, class B>
requires Mixed<A, B> Widest<A, B> product0(const A& a, const B& b);

LEANGRAD_INLINE constexpr double product0(double a, double b) {
  const double y = a * b;
  if (__builtin_expect_with_probability(ieee::equal(y, y), true, 0.9999)) return y;
  return ieee::equal(a, 0) || ieee::equal(b, 0) ? 0 : y;
}

/// Whether a plain product by `x` can neither hide an infinity nor spoil a zero, and `x` has all
/// its digits.
template <class X>
LEANGRAD_INLINE constexpr bool is_ordinary(const X& x) {
  if constexpr (Active<X>) {
    return is_bounded(x) && !is_zero(x);
  } else {
    return ieee::isnormal(x);
  }
}

}  // namespace detail

namespace reals {

/// What the active types share: they compare and convert by value, and assign as numbers do.
template <class T>
class Arithmetic {
 public:
  /// The value, without its derivative.
  template <Number N>
  constexpr explicit operator N() const {
    const T& x = static_cast<const T&>(*this);
    if constexpr (std::is_same_v<N, bool>) {
      return x != 0;
    } else {
      return static_cast<N>(x.value());
    }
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

}  // namespace reals

/// The value of a built-in or an active number, for code that is generic in its number type.
template <detail::ScalarOperand T>
constexpr double value_of(const T& x) {
  return static_cast<double>(x);
}

}  // namespace leangrad
