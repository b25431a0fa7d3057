// A function states its partial derivatives, and the chain rule here applies them to a cotangent.
#pragma once

#include <array>
#include <concepts>

#include "leangrad/kernel/expr.hpp"
#include "leangrad/kernel/primitives.hpp"

namespace leangrad::detail {

/// The point at which y = f(a, b, c) is evaluated or differentiated.
struct At {
  Expr a, b, c, y;
};

/// The cotangent dy times a partial derivative, which is a formula, a number, or a linear function
/// of dy. The product is a mul0, so a zero cotangent contributes zero where the partial is
/// infinite.
template <class T>
Expr chain_rule(Expr dy, const T& partial) {
  if constexpr (std::invocable<T, Expr>) {
    return partial(dy);
  } else {
    return emit(fn::mul0, std::array{dy, Expr(partial)});
  }
}

namespace fn {

/// The partial `first * second`, where that product alone could overflow or vanish.
inline auto factors(Expr first, Expr second) {
  return [=](Expr dy) { return chain_rule(chain_rule(dy, first), second); };
}

/// A partial that is constant on each side of a condition. The tape keeps only the condition's bit.
auto piecewise(Expr condition, auto then, auto otherwise) {
  return [=](Expr dy) {
    return emit(select, std::array{condition, chain_rule(dy, then), chain_rule(dy, otherwise)});
  };
}

}  // namespace fn

/// The derivative of a function in one argument: an integer, or a lambda of At without captures.
class Partial {
 public:
  constexpr Partial() = default;
  constexpr Partial(int constant) : constant_(constant), is_stated_(true) {}
  template <std::invocable<const At&> F>
  constexpr Partial(F /*lambda*/) : apply_(apply<F>), is_stated_(true) {}

  bool is_stated() const { return is_stated_; }
  bool is_zero() const { return apply_ == nullptr && constant_ == 0; }

  /// What the cotangent dy contributes to that of the argument.
  Expr times(Expr dy, const At& at) const {
    if (apply_ != nullptr) return apply_(dy, at);
    return constant_ == 1 ? dy : chain_rule(dy, constant_);
  }

 private:
  template <class F>
  static Expr apply(Expr dy, const At& at) {
    return chain_rule(dy, F()(at));
  }

  Expr (*apply_)(Expr, const At&) = nullptr;
  int constant_ = 0;
  bool is_stated_ = false;
};

}  // namespace leangrad::detail
