#include "kernel/program.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "kernel/passes/simplify.hpp"

namespace leangrad::detail {

struct Expansion {
  std::unique_ptr<const Program> program;  // Null if there is nothing to expand.
};

namespace {

// Read before simplifying, which forgets that `mask * 1` is a number.
Signature infer_signature(const char* name, const Graph& graph) {
  Signature signature;
  std::vector<Signature::Output> types;
  const auto require_condition = [&](Value v, const char* user) {
    if (types[v].numeric) fail<TypeError>(name, user, " needs a boolean condition, got a number");
    signature.conditions |= types[v].sources;
  };

  for (const Instruction& instruction : graph.code) {
    const Function& function = *instruction.function;
    for (int i = 0; i < function.arity; ++i) {
      if (function.takes_condition(i)) require_condition(instruction.operands[i], function.name);
    }
    if (instruction.opcode() == Opcode::input) {
      types.push_back({.sources = only(types.size())});
    } else if (instruction.opcode() == Opcode::constant) {
      types.push_back({.numeric = instruction.constant.dtype != boolean});
    } else if (function.typing == Typing::selection) {
      const Signature::Output a = types[instruction.operands[1]];
      const Signature::Output b = types[instruction.operands[2]];
      types.push_back({a.numeric || b.numeric, a.sources | b.sources});
    } else {
      types.push_back({.numeric = !function.is_predicate()});
    }
  }
  for (const Check& check : graph.checks) require_condition(check.active, "a mask");
  for (const Value v : graph.outputs) signature.outputs.push_back(types[v]);
  return signature;
}

Expansion expand(const Program& program, OperandSet booleans) {
  const Graph& graph = program.graph();
  const auto is_formula = [](const Instruction& i) { return i.opcode() == Opcode::formula; };
  if (booleans == 0 && std::ranges::none_of(graph.code, is_formula)) return {};

  Trace trace(graph.inputs);
  trace.expand_formulas();
  const std::vector<Expr> values = trace.replay(graph, trace.inputs());
  std::vector<Expr> outputs;
  for (const Value v : graph.outputs) outputs.push_back(values[v]);
  Graph expanded = trace.finish(outputs);
  expanded.first_factorable = graph.first_factorable;
  return {std::make_unique<Program>(program, simplify(expanded, {.booleans = booleans}))};
}

}  // namespace

Program::Program(const char* name, const Graph& traced, Author author)
    : name_(name),
      root_(this),
      signature_(infer_signature(name, traced)),
      graph_(
          simplify(traced, {.first_loose = author == Author::library ? 0 : traced.code.size()})) {}

Program::Program(const Program& parent, Graph graph)
    : name_(parent.name_), root_(parent.root_), graph_(std::move(graph)) {}

Program::~Program() {
  for (Memo* memo = newest_; memo != nullptr;) delete std::exchange(memo, memo->older);
}

const Program& Program::expanded(OperandSet booleans) const {
  const auto& expansion = derived<Expansion>(
      {booleans, 0}, [&] { return is_verbatim_ ? Expansion{} : expand(*this, booleans); });
  return expansion.program != nullptr ? *expansion.program : *this;
}

const Program& program_of(const Function& function) {
  return define_once(function.program, function.name, function.arity,
                     [&](std::span<const Expr> x) { return emit(function, x); });
}

const Program& identity_program() {
  return static_program("copy", 1, [](std::span<const Expr> x) { return x[0]; });
}

}  // namespace leangrad::detail
