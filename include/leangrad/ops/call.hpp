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

// The scalar folder completes these two for Real and Dual.
template <class T>
inline constexpr bool is_active = false;
template <class... Operands>
struct ScalarCall;

template <class T>
concept Active = is_active<std::remove_cvref_t<T>>;
}  // namespace detail

/// An argument of a pointwise function. Tensors broadcast together and give a Tensor, an Expr gives
/// an Expr, a Real gives a Real, and numbers alone give a number.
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
