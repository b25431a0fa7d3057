/// @file
/// Comparisons, logic and selection. leangrad::Pointwise gives their rules for shapes and errors.
///
/// All but where() give booleans, which have no gradient. Every comparison with NaN is false,
/// except ne(). The logical functions throw TypeError for a tensor that is not boolean.
#pragma once

#include <utility>

#include "leangrad/ops/call.hpp"

namespace leangrad {

namespace detail::fn {
extern const Function logical_xor, isnan, isinf, isfinite;
}

/// `a == b`.
template <Pointwise A, Pointwise B>
auto eq(A&& a, B&& b) {
  return detail::call<bool>(detail::fn::equal, std::forward<A>(a), std::forward<B>(b));
}

/// `a != b`.
template <Pointwise A, Pointwise B>
auto ne(A&& a, B&& b) {
  return detail::call<bool>(detail::fn::not_equal, std::forward<A>(a), std::forward<B>(b));
}

/// `a < b`.
template <Pointwise A, Pointwise B>
auto lt(A&& a, B&& b) {
  return detail::call<bool>(detail::fn::less, std::forward<A>(a), std::forward<B>(b));
}

/// `a <= b`.
template <Pointwise A, Pointwise B>
auto le(A&& a, B&& b) {
  return detail::call<bool>(detail::fn::less_equal, std::forward<A>(a), std::forward<B>(b));
}

/// `a > b`.
template <Pointwise A, Pointwise B>
auto gt(A&& a, B&& b) {
  return detail::call<bool>(detail::fn::greater, std::forward<A>(a), std::forward<B>(b));
}

/// `a >= b`.
template <Pointwise A, Pointwise B>
auto ge(A&& a, B&& b) {
  return detail::call<bool>(detail::fn::greater_equal, std::forward<A>(a), std::forward<B>(b));
}

/// `!a`, for booleans.
template <Pointwise A>
auto logical_not(A&& a) {
  return detail::call<bool>(detail::fn::logical_not, std::forward<A>(a));
}

/// `a && b`, for booleans.
template <Pointwise A, Pointwise B>
auto logical_and(A&& a, B&& b) {
  return detail::call<bool>(detail::fn::logical_and, std::forward<A>(a), std::forward<B>(b));
}

/// `a || b`, for booleans.
template <Pointwise A, Pointwise B>
auto logical_or(A&& a, B&& b) {
  return detail::call<bool>(detail::fn::logical_or, std::forward<A>(a), std::forward<B>(b));
}

/// `a != b`, for booleans.
template <Pointwise A, Pointwise B>
auto logical_xor(A&& a, B&& b) {
  return detail::call<bool>(detail::fn::logical_xor, std::forward<A>(a), std::forward<B>(b));
}

/// Whether `x` is NaN.
template <Pointwise X>
auto isnan(X&& x) {
  return detail::call<bool>(detail::fn::isnan, std::forward<X>(x));
}

/// Whether `x` is infinite, with either sign.
template <Pointwise X>
auto isinf(X&& x) {
  return detail::call<bool>(detail::fn::isinf, std::forward<X>(x));
}

/// Whether `x` is neither infinite nor NaN.
template <Pointwise X>
auto isfinite(X&& x) {
  return detail::call<bool>(detail::fn::isfinite, std::forward<X>(x));
}

/// Selects between two values, element by element. All three arguments broadcast together.
///
/// A NaN or an infinity in the branch that is not taken reaches neither the result nor its
/// gradient. So `where(x > 0, sqrt(x), 0)` has a finite gradient. It saves one bit for each
/// element.
/// @param condition Boolean.
/// @param a The result where the condition is true.
/// @param b The result where it is false.
/// @throws TypeError If `condition` is not boolean.
template <Pointwise Condition, Pointwise A, Pointwise B>
auto where(Condition&& condition, A&& a, B&& b) {
  return detail::call(detail::fn::select, std::forward<Condition>(condition), std::forward<A>(a),
                      std::forward<B>(b));
}

}  // namespace leangrad
