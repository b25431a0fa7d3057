// The one list of the instructions of the pointwise IR. Both backends compile this file.
//
// A row is X(name, arity, cost, family, meaning). The meaning is an expression in the operands a, b
// and c, in which false is 0 and true is 1. The interpreter evaluates it, and the CUDA backend
// prints it. The CPU backend has a vector kernel for each row, and does not compile without one.
#pragma once

#include "kernel/special/absorbing_product.hpp"
#include "kernel/special/bessel.hpp"
#include "kernel/special/tail_fractions.hpp"

// clang-format off

/// These have no meaning on numbers alone. A formula is replaced by other instructions before it
/// reaches a backend. A lookup is the element b places after a, which has c more after it.
#define LEANGRAD_STRUCTURAL_OPCODES(X)                                                             \
  X(input,             0, cheap,  structural)                                                      \
  X(constant,          0, cheap,  structural)                                                      \
  X(formula,           1, cheap,  structural)                                                      \
  X(lookup,            3, cheap,  structural)

/// A few machine instructions each. Those from `copy` on are made only by the CPU backend.
#define LEANGRAD_ARITHMETIC_OPCODES(X)                                                             \
  X(neg,               1, cheap,  arithmetic, -a)                                                  \
  X(add,               2, cheap,  arithmetic, a + b)                                               \
  X(sub,               2, cheap,  arithmetic, a - b)                                               \
  X(mul,               2, cheap,  arithmetic, a * b)                                               \
  X(mul0,              2, cheap,  arithmetic, absorbing_product(a, b))                             \
  X(div,               2, costly, arithmetic, a / b)                                               \
  X(sqrt,              1, costly, arithmetic, sqrt(a))                                             \
  X(abs,               1, cheap,  arithmetic, fabs(a))                                             \
  X(flush,             2, cheap,  arithmetic, fabs(a) < b ? 0 : a)                                 \
  X(minimum,           2, cheap,  arithmetic, a < b || a != a ? a : b)                             \
  X(maximum,           2, cheap,  arithmetic, a > b || a != a ? a : b)                             \
  X(floor,             1, cheap,  arithmetic, floor(a))                                            \
  X(ceil,              1, cheap,  arithmetic, ceil(a))                                             \
  X(round,             1, cheap,  arithmetic, rint(a))                                             \
  X(equal,             2, cheap,  arithmetic, a == b)                                              \
  X(not_equal,         2, cheap,  arithmetic, a != b)                                              \
  X(less,              2, cheap,  arithmetic, a < b)                                               \
  X(less_equal,        2, cheap,  arithmetic, a <= b)                                              \
  X(logical_not,       1, cheap,  arithmetic, a == 0)                                              \
  X(logical_and,       2, cheap,  arithmetic, (a != 0) & (b != 0))                                 \
  X(logical_or,        2, cheap,  arithmetic, (a != 0) | (b != 0))                                 \
  X(select,            3, cheap,  arithmetic, a != 0 ? b : c)                                      \
  X(copy,              1, cheap,  arithmetic, a)                                                   \
  X(mul_add,           3, cheap,  arithmetic, a * b + c)                                           \
  X(mul_sub,           3, cheap,  arithmetic, a * b - c)                                           \
  X(neg_mul_add,       3, cheap,  arithmetic, c - a * b)                                           \
  X(sub_mul0,          3, cheap,  arithmetic, absorbing_product(a - b, c))                         \
  X(mul_where,         3, cheap,  arithmetic, c != 0 ? a * b : 0)                                  \
  X(unless_equal,      3, cheap,  arithmetic, a == b ? 0 : c)                                      \
  X(unless_less,       3, cheap,  arithmetic, a < b ? 0 : c)                                       \
  X(unless_less_equal, 3, cheap,  arithmetic, a <= b ? 0 : c)

/// Functions that each backend approximates in its own way.
#define LEANGRAD_APPROXIMATED_OPCODES(X)                                                           \
  X(decay,             1, costly, logistic, exp(-fabs(a)))                                         \
  /* softplus(a) and sigmoid(a), given b = decay(a). */                                            \
  X(softplus_given,    2, costly, logistic, (a > 0 ? a : 0) + log1p(b))                            \
  X(sigmoid_given,     2, costly, logistic, (a < 0 ? b : 1) / (b + 1))                             \
  X(exp,               1, costly, elementary, exp(a))                                              \
  X(log,               1, costly, elementary, log(a))                                              \
  X(log1p,             1, costly, elementary, log1p(a))                                            \
  X(tanh,              1, costly, elementary, tanh(a))                                             \
  X(pow,               2, costly, transcendental, pow(a, b))                                       \
  /* a^(b - 1) and e^(a b), without rounding the exponent. */                                      \
  X(pow_less_one,      2, costly, transcendental, pow_less_one(a, b))                              \
  X(exp_product,       2, costly, transcendental, exp_product(a, b))                               \
  X(hypot,             2, costly, transcendental, hypot(a, b))                                     \
  X(expm1,             1, costly, transcendental, expm1(a))                                        \
  X(log2,              1, costly, transcendental, log2(a))                                         \
  X(log10,             1, costly, transcendental, log10(a))                                        \
  X(sin,               1, costly, transcendental, sin(a))                                          \
  X(cos,               1, costly, transcendental, cos(a))                                          \
  X(tan,               1, costly, transcendental, tan(a))                                          \
  X(asin,              1, costly, transcendental, asin(a))                                         \
  X(acos,              1, costly, transcendental, acos(a))                                         \
  X(atan,              1, costly, transcendental, atan(a))                                         \
  X(atan2,             2, costly, transcendental, atan2(a, b))                                     \
  X(sinh,              1, costly, transcendental, sinh(a))                                         \
  X(cosh,              1, costly, transcendental, cosh(a))                                         \
  X(asinh,             1, costly, transcendental, asinh(a))                                        \
  X(acosh,             1, costly, transcendental, acosh(a))                                        \
  X(atanh,             1, costly, transcendental, atanh(a))                                        \
  X(erf,               1, costly, error_function, erf(a))                                          \
  X(erfc,              1, costly, error_function, erfc(a))                                         \
  /* e^(a^2) erfc(a), for a >= 0. */                                                               \
  X(erfcx,             1, costly, error_function, erfcx(a))                                        \
  X(erfinv,            1, costly, error_function, erfinv(a))                                       \
  X(ndtri,             1, costly, error_function, normcdfinv(a))                                   \
  X(lgamma,            1, costly, gamma_function, lgamma(a))                                       \
  X(digamma,           1, costly, gamma_function, digamma(a))                                      \
  /* The order a is at least 1, and the same for every element. */                                 \
  X(polygamma,         2, costly, gamma_function, polygamma(a, b))

/// Functions of kernel/special. Both backends evaluate the meaning itself, one element at a time
/// and in f64, so a row here is all that they need.
#define LEANGRAD_PORTABLE_OPCODES(X)                                                               \
  /* The derivative of order a, which may be 0, at b. */                                           \
  X(i0e,               2, costly, portable, bessel::i0e(static_cast<int>(a), b))                   \
  X(i1e,               2, costly, portable, bessel::i1e(static_cast<int>(a), b))                   \
  /* The logarithm of a tail over its density, and its derivatives in the shapes a and b. */       \
  X(gamma_tail,        3, costly, portable, fractions::gamma_tail<>(a, b, c))                      \
  X(gamma_tail_a,      3, costly, portable, fractions::gamma_tail<true>(a, b, c))                  \
  X(gamma_tail_aa,     3, costly, portable, fractions::gamma_tail<true, true>(a, b, c))            \
  X(beta_tail,         3, costly, portable, fractions::beta_tail<>(a, b, c))                       \
  X(beta_tail_a,       3, costly, portable, fractions::beta_tail<true>(a, b, c))                   \
  X(beta_tail_b,       3, costly, portable, fractions::beta_tail<false>(a, b, c))                  \
  X(beta_tail_aa,      3, costly, portable, fractions::beta_tail<true, true>(a, b, c))             \
  X(beta_tail_ab,      3, costly, portable, fractions::beta_tail<true, false>(a, b, c))            \
  X(beta_tail_bb,      3, costly, portable, fractions::beta_tail<false, false>(a, b, c))

#define LEANGRAD_OPCODES_WITH_MEANING(X)                                                           \
  LEANGRAD_ARITHMETIC_OPCODES(X) LEANGRAD_APPROXIMATED_OPCODES(X) LEANGRAD_PORTABLE_OPCODES(X)

#define LEANGRAD_OPCODES(X) LEANGRAD_STRUCTURAL_OPCODES(X) LEANGRAD_OPCODES_WITH_MEANING(X)

// clang-format on
