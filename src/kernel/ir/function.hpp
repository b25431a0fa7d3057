// The definition of one pointwise function: its types, its value and its derivatives.
#pragma once

#include <array>
#include <atomic>

#include "kernel/ir/opcode.hpp"
#include "leangrad/kernel/expr.hpp"
#include "leangrad/kernel/primitives.hpp"

namespace leangrad::detail {

inline constexpr int max_arity = 3;

enum class Typing : std::uint8_t {
  arithmetic,  // numbers -> a number; integers stay integers
  real,        // numbers -> a floating-point number
  comparison,  // numbers -> a boolean
  logical,     // booleans -> a boolean
  selection,   // a boolean, then two of a kind -> that kind
};

/// The point at which y = f(a, b, c) is evaluated or, with the cotangent dy, differentiated.
struct At {
  Expr a, b, c, y, dy;
};

using Formula = Expr (*)(const At&);

class Program;

struct Function {
  const char* name;
  int arity = 1;
  Typing typing = Typing::real;
  Opcode opcode = Opcode::formula;

  /// The value in terms of other functions, when no backend has an instruction for it.
  Formula formula = nullptr;

  /// The cotangent of each argument; null is zero. A formula with none is differentiated as
  /// written. Factors multiply dy one at a time, by mul0, so that a zero cotangent contributes
  /// zero.
  std::array<Formula, max_arity> adjoints = {};

  /// The program that applies this function alone, made on first use.
  mutable std::atomic<const Program*> program = nullptr;

  template <class... Arguments>
  Expr operator()(const Arguments&... arguments) const {
    return emit(*this, std::array{Expr(arguments)...});
  }

  bool is_predicate() const { return typing == Typing::comparison || typing == Typing::logical; }
  bool takes_condition(int position) const {
    return typing == Typing::logical || (typing == Typing::selection && position == 0);
  }
};

namespace fn {
extern const Function input, constant;
}

}  // namespace leangrad::detail
