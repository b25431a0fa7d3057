/// @file
/// The symbolic values that a function given to fuse() computes with.
#pragma once

#include <cstdint>
#include <span>

#include "leangrad/core/operand.hpp"

namespace leangrad {

class Expr;

namespace detail {

struct Function;
class Trace;

Expr emit_constant(Scalar value);
Expr emit(const Function& function, std::span<const Expr> arguments);

}  // namespace detail

/// A symbolic number, which stands for one element of a pointwise computation.
///
/// fuse() and a distribution's Family call your formulas with Expr, record the operations, and make
/// one kernel of them. Every pointwise function and operator takes it.
///
/// It has no value yet, so it cannot be branched on: use where(). It lasts as long as the call that
/// made it, and throws TypeError if it is used later.
/// @code
/// const auto huber = lg::fuse([](lg::Expr r) {
///   return lg::where(lg::abs(r) < 1, 0.5 * r * r, lg::abs(r) - 0.5);
/// });
/// @endcode
class Expr {
 public:
  /// No expression, to assign to.
  Expr() = default;

  /// A constant.
  template <Number T>
  Expr(T value) : Expr(detail::emit_constant(detail::Scalar::of(value))) {}

 private:
  friend class detail::Trace;

  std::uint32_t trace_ = 0;
  std::int32_t value_ = 0;
};

/// @name Operators on expressions
/// They mean what they mean for tensors.
/// @{
Expr operator-(Expr a);                                   ///< Negation.
Expr operator+(Expr a, Expr b);                           ///< Sum.
Expr operator-(Expr a, Expr b);                           ///< Difference.
Expr operator*(Expr a, Expr b);                           ///< Product.
Expr operator/(Expr a, Expr b);                           ///< Quotient.
Expr& operator+=(Expr& a, Expr b);                        ///< Rebinds `a` to the sum.
Expr& operator-=(Expr& a, Expr b);                        ///< Rebinds `a` to the difference.
Expr& operator*=(Expr& a, Expr b);                        ///< Rebinds `a` to the product.
Expr& operator/=(Expr& a, Expr b);                        ///< Rebinds `a` to the quotient.
Expr operator==(Expr a, Expr b);                          ///< Equal.
Expr operator!=(Expr a, Expr b);                          ///< Not equal.
Expr operator<(Expr a, Expr b);                           ///< Less.
Expr operator<=(Expr a, Expr b);                          ///< Less or equal.
Expr operator>(Expr a, Expr b);                           ///< Greater.
Expr operator>=(Expr a, Expr b);                          ///< Greater or equal.
Expr operator!(Expr a);                                   ///< Logical not.
Expr operator&&(Expr a, Expr b);                          ///< Logical and.
Expr operator||(Expr a, Expr b);                          ///< Logical or.
inline Expr operator~(Expr a) { return !a; }              ///< Logical not.
inline Expr operator&(Expr a, Expr b) { return a && b; }  ///< Logical and.
inline Expr operator|(Expr a, Expr b) { return a || b; }  ///< Logical or.
/// @}

}  // namespace leangrad
