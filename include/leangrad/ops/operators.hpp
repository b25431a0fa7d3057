/// @file
/// Operators on tensors and numbers. They work element by element, so `*` is not matmul().
///
/// Operands broadcast as in NumPy, or else they throw ShapeError, and the result has the wider
/// dtype. leangrad::Pointwise gives the rules in full. A tensor is immutable, so `a += b` makes `a`
/// refer to a new one, and copies of `a` keep their values.
#pragma once

#include "leangrad/core/operand.hpp"

namespace leangrad {

/// @name Arithmetic
/// @{
Tensor operator-(const Operand& a);                    ///< Negation.
Tensor operator+(const Operand& a, const Operand& b);  ///< Sum.
Tensor operator-(const Operand& a, const Operand& b);  ///< Difference.
Tensor operator*(const Operand& a, const Operand& b);  ///< Product.
Tensor operator/(const Operand& a, const Operand& b);  ///< Quotient, in f64 for two integers.
Tensor& operator+=(Tensor& a, const Operand& b);       ///< Rebinds `a`; its copies do not change.
Tensor& operator-=(Tensor& a, const Operand& b);       ///< Rebinds `a` to the difference.
Tensor& operator*=(Tensor& a, const Operand& b);       ///< Rebinds `a` to the product.
Tensor& operator/=(Tensor& a, const Operand& b);       ///< Rebinds `a` to the quotient.
/// @}

/// @name Comparisons
/// They give boolean tensors. Only `!=` is true for NaN.
/// @{
Tensor operator==(const Operand& a, const Operand& b);  ///< Equal.
Tensor operator!=(const Operand& a, const Operand& b);  ///< Not equal.
Tensor operator<(const Operand& a, const Operand& b);   ///< Less.
Tensor operator<=(const Operand& a, const Operand& b);  ///< Less or equal.
Tensor operator>(const Operand& a, const Operand& b);   ///< Greater.
Tensor operator>=(const Operand& a, const Operand& b);  ///< Greater or equal.
/// @}

/// @name Logic
/// They evaluate both sides, and throw TypeError for a tensor that is not boolean.
/// @{
Tensor operator!(const Operand& a);                       ///< Not.
Tensor operator&&(const Operand& a, const Operand& b);    ///< And.
Tensor operator||(const Operand& a, const Operand& b);    ///< Or.
inline Tensor operator~(const Operand& a) { return !a; }  ///< Not, as NumPy spells it.
inline Tensor operator&(const Operand& a, const Operand& b) { return a && b; }  ///< And.
inline Tensor operator|(const Operand& a, const Operand& b) { return a || b; }  ///< Or.
/// @}

}  // namespace leangrad
