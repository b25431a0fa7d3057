/// @file
/// What lets one pointwise function take tensors, numbers, Real and the expressions inside fuse().
#pragma once

#include <array>
#include <span>
#include <type_traits>
#include <utility>

#include "leangrad/core/operand.hpp"
#include "leangrad/kernel/primitives.hpp"

namespace leangrad {

namespace detail {
template <class T, class Plain>
concept Is = std::same_as<std::remove_cvref_t<T>, Plain>;

// The scalar folder completes these two for Real and its relatives.
template <class T>
inline constexpr bool is_active = false;
template <class... Operands>
struct ScalarCall;

template <class T>
concept Active = is_active<std::remove_cvref_t<T>>;
}  // namespace detail

/// An argument of a pointwise function: a Tensor, a number, an Expr, a Real or a Dual.
///
/// All pointwise functions follow these rules.
/// - Tensors and numbers give a Tensor. Inside fuse() an Expr gives an Expr, in scalar code a Real
///   or a Dual gives one of those, and numbers alone give a `double`, or a `bool` from a predicate.
/// - Tensors broadcast together as in NumPy, or else the call throws ShapeError. An undefined
///   tensor, or tensors on different devices, throw TypeError.
/// - The result has the widest dtype of the tensors, and a number does not widen f32. A function
///   with real values, such as exp(), gives f64 for integers and booleans. Arithmetic on booleans
///   gives i64.
/// - An argument outside the function's domain gives NaN, and nothing is thrown.
/// - There are derivatives of every order. A zero cotangent contributes zero, even where the
///   derivative is infinite or NaN.
/// - A tensor that is a temporary, or is passed with `std::move`, may give its buffer to the
///   result, and is left undefined.
///
/// @code
/// const lg::Tensor x = lg::linspace(0, 1, 5);
/// lg::Tensor y = lg::pow(2.0, x) + lg::clamp(x, 0.2, 0.8);
/// double z = lg::sigmoid(0.5);
/// @endcode
template <class T>
concept Pointwise = Number<T> || detail::Is<T, Tensor> || detail::Is<T, Expr> || detail::Active<T>;

namespace detail {

Tensor call_function(const Function& function, std::span<const Operand> operands);

template <class NumberResult = double, class... Operands>
auto call(const Function& function, Operands&&... operands) {
  if constexpr ((Is<Operands, Expr> || ...)) {
    static_assert(
        !(Is<Operands, Tensor> || ...),
        "leangrad: pass a Tensor to a fused function as an argument; it cannot capture one.");
    return emit(function, std::array{Expr(operands)...});
  } else if constexpr ((Active<Operands> || ...)) {
    return ScalarCall<Operands...>::template call<NumberResult>(function, operands...);
  } else if constexpr ((Number<Operands> && ...)) {
    return call_function(function, std::array{Operand(operands)...}).template item<NumberResult>();
  } else {
    return call_function(function, std::array{Operand(std::forward<Operands>(operands))...});
  }
}

}  // namespace detail
}  // namespace leangrad
