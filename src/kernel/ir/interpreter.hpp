// Evaluates an opcode on single numbers, by its meaning in the table.
#pragma once

#include <cmath>

#include "kernel/ir/opcode.hpp"

namespace leangrad::detail {

template <Opcode opcode, class T>
T meaning_of([[maybe_unused]] T a, [[maybe_unused]] T b, [[maybe_unused]] T c) {
  // These hide the library's own functions of the same names.
  using std::sin, std::cos, std::tan, std::asin, std::acos, std::atan, std::atan2, std::sinh,
      std::cosh, std::tanh, std::asinh, std::acosh, std::atanh, std::exp, std::expm1, std::log,
      std::log1p, std::log2, std::log10, std::pow, std::sqrt, std::hypot, std::erf, std::erfc,
      std::lgamma, std::fabs, std::floor, std::ceil, std::rint;
#define LEANGRAD_MEANING(name, arity, cost, family, ...) \
  if constexpr (opcode == Opcode::name) return __VA_ARGS__;
  LEANGRAD_OPCODES_WITH_MEANING(LEANGRAD_MEANING)
#undef LEANGRAD_MEANING
}

/// The meaning of an opcode that `covers` accepts, and `otherwise()` for the rest. The caller
/// chooses, because the C library and a backend's kernel may round a function differently.
template <bool (*covers)(Opcode), class Otherwise>
[[gnu::always_inline]] inline auto interpret(Opcode opcode, double a, double b, double c,
                                             Otherwise otherwise) -> decltype(otherwise()) {
  switch (opcode) {
#define LEANGRAD_CASE(name, ...)                                                  \
  case Opcode::name:                                                              \
    if constexpr (covers(Opcode::name)) return meaning_of<Opcode::name>(a, b, c); \
    break;
    LEANGRAD_OPCODES_WITH_MEANING(LEANGRAD_CASE)  // NOLINT(bugprone-branch-clone)
#undef LEANGRAD_CASE
    default:
      break;
  }
  return otherwise();
}

}  // namespace leangrad::detail
