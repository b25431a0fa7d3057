/// @file
/// Runs a pointwise function as one kernel forward and one backward.
///
/// Each operation on tensors writes a whole array, and may save one. A fused function reads its
/// arguments once, and stores no intermediate array:
/// @code
/// const auto swish = lg::fuse([](auto x, auto beta) { return x * lg::sigmoid(beta * x); });
/// const lg::Tensor x = lg::linspace(-3, 3, 1000);
/// lg::Tensor y = swish(x, 1.5);
/// lg::Tensor total = swish.sum(x, 1.5);  // the terms are not stored either
/// @endcode
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>

#include "leangrad/autodiff/apply.hpp"
#include "leangrad/ops/call.hpp"

namespace leangrad {

/// The most arguments, and the most results, of a fused function.
inline constexpr std::size_t max_fused_operands = 16;

namespace detail {

struct FusedCall {
  const char* name;
  const void* function;
  void (*trace)(const void* function, std::span<const Expr> inputs, std::span<Expr> outputs);
  bool summed;
};

void call_fused(const FusedCall& call, std::span<const Operand> operands,
                std::span<Tensor> outputs);

// One Expr for each type of a pack. nvcc would see through an alias, and lose the pack.
template <class T>
struct AsExpr {
  using Type = Expr;
};

}  // namespace detail

/// What fuse() returns.
template <class F>
class Fused {
 public:
  /// Wraps `function`. The name appears in errors and memory reports.
  Fused(F function, std::string_view name)
      : function_(std::move(function)), name_(detail::lasting_name(name)) {}

  /// Applies the function. If that returns a tuple or an array, this returns a `std::array` of
  /// tensors.
  /// @param operands At most 16 tensors and numbers, which broadcast together. Inside another fused
  ///   function they may be Expr. On Real this is a plain call of the function, whose parameters
  ///   must then be `auto`.
  /// @throws ShapeError If the tensors do not broadcast together.
  /// @throws TypeError If one that is used as a condition is not boolean.
  /// @throws DomainError If integers meet reals, and one is too large for f64 to compare, subtract
  ///   or return exactly.
  template <Pointwise... Operands>
  auto operator()(Operands&&... operands) const {
    if constexpr ((detail::Is<Operands, Expr> || ...)) {
      return function_(Expr(operands)...);
    } else if constexpr ((detail::Active<Operands> || ...)) {
      return function_(typename detail::ScalarCall<Operands...>::Result(operands)...);
    } else {
      return run(false, std::forward<Operands>(operands)...);
    }
  }

  /// The sum of all the elements of each result, which are never stored.
  template <Pointwise... Operands>
  auto sum(Operands&&... operands) const {
    return run(true, std::forward<Operands>(operands)...);
  }

 private:
  template <class... Operands>
  auto run(bool summed, Operands&&... operands) const {
    static_assert(sizeof...(Operands) <= max_fused_operands,
                  "leangrad: too many arguments to fuse.");
    using Result = std::invoke_result_t<const F&, typename detail::AsExpr<Operands>::Type...>;
    const std::array<Operand, sizeof...(Operands)> list{
        Operand(std::forward<Operands>(operands))...};
    const detail::FusedCall call{name_, &function_, trace<sizeof...(Operands)>, summed};
    if constexpr (std::is_convertible_v<Result, Expr>) {
      Tensor output;
      detail::call_fused(call, list, {&output, 1});
      return output;
    } else {
      static_assert(std::tuple_size_v<Result> <= max_fused_operands,
                    "leangrad: too many results to fuse.");
      std::array<Tensor, std::tuple_size_v<Result>> outputs;
      detail::call_fused(call, list, outputs);
      return outputs;
    }
  }

  template <std::size_t Arity>
  static void trace(const void* function, std::span<const Expr> inputs, std::span<Expr> outputs) {
    const auto result = [&]<std::size_t... I>(std::index_sequence<I...>) {
      return (*static_cast<const F*>(function))(Expr(inputs[I])...);
    }
    (std::make_index_sequence<Arity>());
    if constexpr (std::is_convertible_v<decltype(result), Expr>) {
      outputs[0] = result;
    } else {
      std::size_t next = 0;
      std::apply([&](const auto&... each) { ((outputs[next++] = each), ...); }, result);
    }
  }

  F function_;
  const char* name_;
};

/// Makes one operation of a function that is written with pointwise operations.
///
/// It computes in one type, the widest of its arguments, or f64 if i64 meets f32. Every result has
/// the broadcast shape of all the arguments, and is boolean or has that widest type. For the
/// backward pass it keeps the inputs, the outputs, a few bits or the partial derivatives, whichever
/// is smallest.
/// @param function It takes Expr or `auto`, and returns one Expr or a tuple or an array of them. It
///   cannot branch on them or capture a Tensor. It is traced on every call, so a number that it
///   captures is never stale; but each new value makes a new kernel, so pass one that changes as an
///   argument.
/// @param name What errors and memory reports call the operation.
template <class F>
Fused<F> fuse(F function, std::string_view name = "fuse") {
  return {std::move(function), name};
}

}  // namespace leangrad
