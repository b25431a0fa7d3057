// The definition of one pointwise function: its types, its value and its derivatives.
#pragma once

#include <array>
#include <atomic>

#include "kernel/ir/opcode.hpp"
#include "kernel/ir/partial.hpp"

namespace leangrad::detail {

inline constexpr int max_arity = 3;

enum class Typing : std::uint8_t {
  arithmetic,  // numbers -> a number; integers stay integers
  real,        // numbers -> a floating-point number
  comparison,  // numbers -> a boolean
  logical,     // booleans -> a boolean
  selection,   // a boolean, then two of a kind -> that kind
};

using Formula = Expr (*)(const At&);

class Program;

struct Function {
  const char* name;
  Opcode opcode = Opcode::formula;
  Typing typing = Typing::real;
  int arity = info_of(opcode).arity;

  /// The value in terms of other functions, when no backend has an instruction for it.
  Formula formula = nullptr;

  /// One for each argument, and zero if left out. A formula with none is differentiated as written.
  std::array<Partial, max_arity> partials = {};

  /// The program that applies this function alone, made on first use.
  mutable std::atomic<const Program*> program = nullptr;

  /// The function that is one instruction, and has its name.
  static constexpr Function of(Opcode opcode, Typing typing, Partial a = {}, Partial b = {}) {
    return {.name = info_of(opcode).name, .opcode = opcode, .typing = typing, .partials = {a, b}};
  }
  static constexpr Function of(Opcode opcode, Partial a = {}, Partial b = {}) {
    return of(opcode, Typing::real, a, b);
  }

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
