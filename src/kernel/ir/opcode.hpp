// What an instruction of the pointwise IR does.
#pragma once

#include <cstddef>
#include <cstdint>

namespace leangrad::detail {

/// A program computes in one type, in which false is 0 and true is 1.
enum class Opcode : std::uint8_t {
  input,
  constant,
  formula,  // Replaced by other instructions before it reaches a backend.

  // Made only by backends.
  copy,
  mul_add,
  mul_sub,
  neg_mul_add,
  sub_mul0,           // mul0(a - b, c)
  mul_where,          // c ? a * b : 0
  unless_equal,       // a == b ? 0 : c
  unless_less,        // a < b ? 0 : c
  unless_less_equal,  // a <= b ? 0 : c

  neg,
  add,
  sub,
  mul,
  mul0,
  abs,
  minimum,
  maximum,
  equal,
  not_equal,
  less,
  less_equal,
  logical_not,
  logical_and,
  logical_or,
  select,
  floor,
  ceil,
  round,  // A half goes to the even neighbour.

  // The element b places after a, which is one element of an array that has c more after it.
  lookup,

  // From here on each costs several times a multiplication.
  div,
  decay,           // e^-|a|
  softplus_given,  // softplus(a), given b = decay(a)
  sigmoid_given,   // sigmoid(a), given b = decay(a)
  sqrt,
  exp,
  log,
  log1p,
  pow,
  hypot,
  expm1,
  log2,
  log10,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  atan2,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  erf,
  erfc,
  erfinv,
  ndtri,
  lgamma,
  digamma,
  polygamma,     // Of order a >= 1, which is the same for every element, at b.
  erfcx,         // e^(a^2) erfc(a), for a >= 0.
  exp_product,   // e^(a b), without rounding the product.
  pow_less_one,  // a^(b - 1), without rounding the difference.

  // The logarithm of a tail over its density, and its derivatives in the shapes a and b.
  gamma_tail,  // At b, and on the side that gamma_tails() chooses.
  gamma_tail_a,
  gamma_tail_aa,
  beta_tail,  // Below the log-odds c.
  beta_tail_a,
  beta_tail_b,
  beta_tail_aa,
  beta_tail_ab,
  beta_tail_bb,

  count,
};

inline constexpr auto opcode_count = static_cast<std::size_t>(Opcode::count);

constexpr bool is_costly(Opcode opcode) { return opcode >= Opcode::div; }

}  // namespace leangrad::detail
