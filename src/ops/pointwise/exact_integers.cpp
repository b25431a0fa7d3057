#include "ops/pointwise/exact_integers.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace leangrad::detail {
namespace {

constexpr double first_inexact = 0x1p53;

// In order, so that an operation on two kinds gives the later one.
enum class Held : std::uint8_t { small_integer, any_integer, real };

Held held_in(const Scalar& number) {
  if (number.dtype == f64) return Held::real;
  return std::abs(number.real()) < first_inexact ? Held::small_integer : Held::any_integer;
}

Held held_in(const Argument& x) {
  if (x.view == nullptr) return held_in(x.number);
  if (is_floating_point(x.dtype())) return Held::real;
  return x.dtype() == i64 ? Held::any_integer : Held::small_integer;
}

class IntegerChecks {
 public:
  explicit IntegerChecks(Graph& graph) : graph_(graph) {}

  void comparison(Value a, Value b) { require_exact(apply(fn::minimum, size(a), size(b))); }
  void result(Value v) { require_exact(size(v)); }

  // A sum that is about as large as its terms is only rounded.
  void sum(Value a, Value b, Value total) {
    const Value larger = apply(fn::maximum, size(a), size(b));
    const Value least =
        apply(fn::maximum, limit(), apply(fn::mul, graph_.append_constant(0x1p-4), larger));
    require(apply(fn::logical_or, apply(fn::less, larger, limit()),
                  apply(fn::less_equal, least, size(total))),
            larger);
  }

 private:
  Value apply(const Function& function, Value a, Value b) {
    return graph_.append({&function, {a, b}});
  }
  Value size(Value v) { return graph_.append({&fn::abs, {v}}); }
  Value limit() { return graph_.append_constant(first_inexact); }

  void require_exact(Value magnitude) { require(apply(fn::less, magnitude, limit()), magnitude); }
  void require(Value ok, Value reported) {
    graph_.checks.push_back({ok, graph_.append({&fn::constant, {}, Scalar::of(true)}), reported,
                             "an integer that is fused with reals must be below 2^53 in size"});
  }

  Graph& graph_;
};

}  // namespace

void require_exact_integers(Graph& graph, std::span<const Argument> arguments) {
  const auto has = [&](Held kind) {
    return std::ranges::any_of(arguments, [&](const Argument& x) { return held_in(x) == kind; });
  };
  if (!has(Held::any_integer) || !(graph.real || has(Held::real))) return;

  IntegerChecks checks(graph);
  std::vector<Held> held(graph.code.size());
  for (Value v = 0; v < std::ssize(held); ++v) {
    const Instruction instruction = graph.code[v];
    const auto [a, b, c] = instruction.operands;
    if (instruction.is_leaf()) {
      held[v] = v < std::ssize(arguments) ? held_in(arguments[v]) : held_in(instruction.constant);
      continue;
    }
    for (const Value operand : instruction.arguments()) held[v] = std::max(held[v], held[operand]);
    const Function& function = *instruction.function;
    if (function.typing == Typing::real) held[v] = Held::real;
    if (function.is_predicate()) {
      if (function.arity == 2 && held[a] == Held::any_integer && held[b] == Held::any_integer)
        checks.comparison(a, b);
      held[v] = Held::small_integer;
    } else if (held[v] == Held::any_integer &&
               (function.opcode == Opcode::add || function.opcode == Opcode::sub)) {
      checks.sum(a, b, v);
    }
  }
  for (const Value v : graph.outputs) {
    if (held[v] == Held::any_integer) checks.result(v);
  }
}

}  // namespace leangrad::detail
