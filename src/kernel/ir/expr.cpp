#include "leangrad/kernel/expr.hpp"

#include "kernel/ir/function.hpp"

namespace leangrad {

namespace fn = detail::fn;

Expr operator-(Expr a) { return fn::neg(a); }
Expr operator+(Expr a, Expr b) { return fn::add(a, b); }
Expr operator-(Expr a, Expr b) { return fn::sub(a, b); }
Expr operator*(Expr a, Expr b) { return fn::mul(a, b); }
Expr operator/(Expr a, Expr b) { return fn::div(a, b); }
Expr& operator+=(Expr& a, Expr b) { return a = a + b; }
Expr& operator-=(Expr& a, Expr b) { return a = a - b; }
Expr& operator*=(Expr& a, Expr b) { return a = a * b; }
Expr& operator/=(Expr& a, Expr b) { return a = a / b; }
Expr operator==(Expr a, Expr b) { return fn::equal(a, b); }
Expr operator!=(Expr a, Expr b) { return fn::not_equal(a, b); }
Expr operator<(Expr a, Expr b) { return fn::less(a, b); }
Expr operator<=(Expr a, Expr b) { return fn::less_equal(a, b); }
Expr operator>(Expr a, Expr b) { return fn::greater(a, b); }
Expr operator>=(Expr a, Expr b) { return fn::greater_equal(a, b); }
Expr operator!(Expr a) { return fn::logical_not(a); }
Expr operator&&(Expr a, Expr b) { return fn::logical_and(a, b); }
Expr operator||(Expr a, Expr b) { return fn::logical_or(a, b); }

}  // namespace leangrad
