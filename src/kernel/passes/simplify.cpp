#include "kernel/passes/simplify.hpp"

#include <cmath>
#include <optional>
#include <unordered_map>
#include <utility>

#include "core/layout.hpp"
#include "kernel/ir/interpreter.hpp"

namespace leangrad::detail {
namespace {

// Beyond this a double would round what an i64 program computes exactly.
constexpr double largest_exact_integer = 0x1p53;

bool is_commutative(Opcode opcode) {
  using enum Opcode;
  return opcode == add || opcode == mul || opcode == mul0 || opcode == equal ||
         opcode == not_equal || opcode == logical_and || opcode == logical_or;
}

// Moving a larger one could make a product overflow or vanish far from the ends of the range.
bool is_small_power_of_two(double factor) {
  const double size = std::abs(factor);
  return size == 0.25 || size == 0.5 || size == 1 || size == 2 || size == 4;
}

// One operation on such numbers in f64, rounded to f32, gives what f32 itself would.
bool fits_f32(double number) {
  return std::abs(number) < largest_exact_integer && static_cast<float>(number) == number;
}

constexpr bool is_foldable(Opcode opcode) {
  using enum Opcode;
  return opcode == neg || opcode == add || opcode == sub || opcode == mul || opcode == logical_not;
}

// Appends instructions to a graph, each in its simplest form and only once.
class Simplifier {
 public:
  Simplifier(Graph& graph, OperandSet booleans) : graph_(graph), booleans_(booleans) {}

  void loosen() { is_loose_ = true; }

  Value constant(Scalar value) {
    const bool exact = value.dtype == f64 || std::abs(value.real()) < largest_exact_integer;
    return intern({&fn::constant, {}, exact ? Scalar::of(value.real()) : value});
  }

  Value emit(const Function& function, Value a, Value b = 0, Value c = 0) {
    // A constant goes first, so that each identity is written once.
    if (is_commutative(function.opcode) && std::pair(!number(b), b) < std::pair(!number(a), a)) {
      std::swap(a, b);
    }
    if (function.arity == 1 ? number(a).has_value() : may_fold(a) && may_fold(b)) {
      const auto folded = interpret<is_foldable>(function.opcode, *number(a), number(b).value_or(0),
                                                 0, [] { return std::optional<double>(); });
      if (folded && std::abs(*folded) < largest_exact_integer) return constant(*folded);
    }
    const std::optional<Value> simpler = rewrite(function, a, b, c);
    return simpler ? *simpler : intern({&function, {a, b, c}});
  }

 private:
  // factor * base, where the factor is a power of two and so moves about without rounding.
  struct Scaled {
    double factor;
    Value base;
  };

  std::optional<Value> rewrite(const Function& function, Value a, Value b, Value c) {
    switch (function.opcode) {
      case Opcode::neg:
        if (const auto s = scaled(a)) return scale(-s->factor, s->base);
        break;
      case Opcode::add:
        return rewrite_add(a, b);
      case Opcode::sub:
        if (is_zero(b, 0.0)) return a;
        if (is(b, Opcode::neg)) return emit(fn::add, a, operand(b));
        return within_arms(fn::sub, a, b);
      case Opcode::mul:
        return rewrite_mul(a, b);
      case Opcode::mul0:
        return rewrite_mul0(a, b);
      case Opcode::abs:
      case Opcode::decay:
        if (is(a, Opcode::neg)) return emit(function, operand(a));
        break;
      case Opcode::equal:
        if (a == b && is_boolean(a)) return constant(1);
        break;
      case Opcode::less:
        if (number(a) == 0 && is_boolean(b)) return b;
        break;
      case Opcode::div:
        if (number(b) == 1) return a;
        break;
      case Opcode::logical_not:
        if (is(a, Opcode::logical_not)) return operand(a);
        break;
      case Opcode::logical_and:
        if (number(a) || a == b) return number(a) == 0 ? a : b;
        break;
      case Opcode::logical_or:
        if (number(a) || a == b) return number(a) == 0 ? b : a;
        break;
      case Opcode::select:
        return rewrite_select(a, b, c);
      default:
        break;
    }
    return std::nullopt;
  }

  std::optional<Value> rewrite_add(Value a, Value b) {
    if (is_zero(a, -0.0)) return b;
    if (a == b) return scale(2, a);
    if (is(b, Opcode::neg)) return emit(fn::sub, a, operand(b));
    if (is(a, Opcode::neg)) return emit(fn::sub, b, operand(a));
    return within_arms(fn::add, a, b);
  }

  // The cotangents from the arms of one select add up inside one select.
  std::optional<Value> within_arms(const Function& function, Value a, Value b) {
    const auto is_one_sided = [&](Value v) {
      return is(v, Opcode::select) && (number(operand(v, 1)) == 0 || number(operand(v, 2)) == 0);
    };
    if (!is(a, Opcode::select) || !is(b, Opcode::select) || operand(a) != operand(b) ||
        !(is_one_sided(a) || is_one_sided(b))) {
      return std::nullopt;
    }
    const Value then = emit(function, operand(a, 1), operand(b, 1));
    return emit(fn::select, operand(a), then, emit(function, operand(a, 2), operand(b, 2)));
  }

  std::optional<Value> rewrite_mul(Value a, Value b) {
    const std::optional<double> factor = number(a);
    if (factor == 1) return b;
    if (factor == -1) return emit(fn::neg, b);
    if (const auto s = scaled(b); s && factor && is_small_power_of_two(*factor)) {
      if (may_move(*s)) return scale(*factor * s->factor, s->base);
    }
    return std::nullopt;
  }

  std::optional<Value> rewrite_mul0(Value a, Value b) {
    if (number(a) == 0) return a;
    if (number(b) == 0) return b;
    if (is_ordinary(a) || is_ordinary(b)) return emit(fn::mul, a, b);
    if (const auto s = scaled(a); s && may_move(*s))
      return scale(s->factor, emit(fn::mul0, s->base, b));
    if (const auto s = scaled(b); s && may_move(*s))
      return scale(s->factor, emit(fn::mul0, a, s->base));

    if (a == b) return emit(fn::mul, a, a);
    // A mask moves outwards, to where a sum can take it.
    for (const auto& [masked, other] : {std::pair(a, b), std::pair(b, a)}) {
      if (is_boolean(masked)) return emit(fn::select, masked, other, constant(0));
      if (!is(masked, Opcode::select)) continue;
      const auto [condition, then, otherwise] = graph_.code[masked].operands;
      if (number(then) == 0 || number(otherwise) == 0) {
        const Value product = emit(fn::mul0, then, other);
        return emit(fn::select, condition, product, emit(fn::mul0, otherwise, other));
      }
    }
    return std::nullopt;
  }

  std::optional<Value> rewrite_select(Value condition, Value then, Value otherwise) {
    if (number(condition)) return number(condition) != 0 ? then : otherwise;
    if (then == otherwise) return then;
    if (number(then) == 1 && is_zero(otherwise, 0.0)) return condition;
    if (is(then, Opcode::select) && operand(then) == condition) {
      return emit(fn::select, condition, operand(then, 1), otherwise);
    }
    if (is(condition, Opcode::logical_not)) {
      return emit(fn::select, operand(condition), otherwise, then);
    }
    return std::nullopt;
  }

  std::optional<Scaled> scaled(Value v) const {
    if (is(v, Opcode::neg)) return Scaled{-1, operand(v)};
    if (!is(v, Opcode::mul)) return std::nullopt;
    const std::optional<double> factor = number(operand(v));
    if (!factor || !is_small_power_of_two(*factor)) return std::nullopt;
    return Scaled{*factor, operand(v, 1)};
  }

  std::optional<double> number(Value v) const {
    const Scalar& value = graph_.code[v].constant;
    if (!is(v, Opcode::constant) || value.dtype != f64) return std::nullopt;
    return value.real();
  }

  bool may_move(const Scaled& s) const { return is_loose_ || s.factor == -1; }
  bool may_fold(Value v) const { return number(v) && (is_loose_ || fits_f32(*number(v))); }

  // Its sign counts, since -0 + 0 is 0, whose reciprocal is the other infinity.
  bool is_zero(Value v, double zero) const {
    return number(v) == 0 && (is_loose_ || std::signbit(*number(v)) == std::signbit(zero));
  }

  // Whether it is a constant that is neither 0 nor infinite, in f32 too, or a choice between two.
  bool is_ordinary(Value v) const {
    const auto is_one = [&](Value each) {
      const double size = std::abs(number(each).value_or(0));
      return size > 0x1p-100 && size < 0x1p100;
    };
    return is(v, Opcode::select) ? is_one(operand(v, 1)) && is_one(operand(v, 2)) : is_one(v);
  }

  bool is_boolean(Value v) const {
    if (is(v, Opcode::input)) {
      return static_cast<std::size_t>(v) < max_operands && contains(booleans_, v);
    }
    return graph_.code[v].function->is_predicate();
  }

  Value scale(double factor, Value v) { return emit(fn::mul, constant(factor), v); }
  Value constant(double value) { return constant(Scalar::of(value)); }
  bool is(Value v, Opcode opcode) const { return graph_.code[v].opcode() == opcode; }
  Value operand(Value v, int position = 0) const { return graph_.code[v].operands[position]; }

  Value intern(const Instruction& instruction) {
    const auto known = values_.find(instruction);
    if (known != values_.end()) return known->second;
    return values_[instruction] = graph_.append(instruction);
  }

  Graph& graph_;
  OperandSet booleans_;
  bool is_loose_ = false;
  std::unordered_map<Instruction, Value, GraphHash> values_;
};

}  // namespace

Graph simplify(const Graph& graph, const SimplifyOptions& options) {
  Graph rebuilt;
  rebuilt.real = graph.real;
  Simplifier simplifier(rebuilt, options.booleans);
  std::vector<Value> renamed;
  for (const Instruction& instruction : graph.code) {
    if (renamed.size() == options.first_loose) simplifier.loosen();
    std::array<Value, max_arity> operands = {};
    for (int i = 0; i < instruction.function->arity; ++i) {
      operands[i] = renamed[instruction.operands[i]];
    }
    if (instruction.opcode() == Opcode::input) {
      renamed.push_back(rebuilt.append(instruction));
    } else if (instruction.opcode() == Opcode::constant) {
      renamed.push_back(simplifier.constant(instruction.constant));
    } else {
      renamed.push_back(
          simplifier.emit(*instruction.function, operands[0], operands[1], operands[2]));
    }
  }

  Selection needed{.kept_inputs = graph.inputs};
  for (const Value v : graph.outputs) needed.outputs.push_back(renamed[v]);
  for (const Check& check : graph.checks) {
    if (rebuilt.is_constant(renamed[check.ok], 1)) continue;
    needed.checks.push_back(
        {renamed[check.ok], renamed[check.active], renamed[check.reported], check.requirement});
  }
  Graph result = extract(rebuilt, needed).graph;
  result.first_factorable = graph.first_factorable;
  result.least_gradient = graph.least_gradient;
  return result;
}

}  // namespace leangrad::detail
