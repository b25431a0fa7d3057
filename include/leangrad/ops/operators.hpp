/// @file
/// Operators on tensors and numbers. They are pointwise, and broadcast as in NumPy.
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
/// They take boolean tensors, and evaluate both sides.
/// @{
Tensor operator!(const Operand& a);                       ///< Not.
Tensor operator&&(const Operand& a, const Operand& b);    ///< And.
Tensor operator||(const Operand& a, const Operand& b);    ///< Or.
inline Tensor operator~(const Operand& a) { return !a; }  ///< Not, as NumPy spells it.
inline Tensor operator&(const Operand& a, const Operand& b) { return a && b; }  ///< And.
inline Tensor operator|(const Operand& a, const Operand& b) { return a || b; }  ///< Or.
/// @}

}  // namespace leangrad
