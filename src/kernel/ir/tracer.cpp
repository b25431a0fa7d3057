#include "kernel/ir/tracer.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/fail.hpp"

namespace leangrad::detail {
namespace {

constinit thread_local Trace* current_trace = nullptr;

[[noreturn]] void throw_escaped() {
  fail<TypeError>("fuse",
                  "an Expr must be assigned in, and used within, one call of a fused function");
}

}  // namespace

Trace::Trace(std::size_t inputs) : outer_(current_trace) {
  static std::atomic<std::uint32_t> last_id = 0;
  id_ = last_id.fetch_add(2, std::memory_order_relaxed) + 1;  // Odd, so never that of Expr().
  graph_.code.reserve(inputs + 32);
  graph_.inputs = inputs;
  inputs_.reserve(inputs);
  for (std::size_t i = 0; i < inputs; ++i) inputs_.push_back(append({}));
  current_trace = this;
}

Trace::~Trace() { current_trace = outer_; }

Trace& Trace::current() {
  if (current_trace == nullptr) throw_escaped();
  return *current_trace;
}

Expr Trace::append(const Instruction& instruction) {
  Expr result;
  result.trace_ = id_;
  result.value_ = graph_.append(instruction);
  return result;
}

Value Trace::value_of(Expr expression) const {
  if (expression.trace_ != id_) throw_escaped();
  return expression.value_;
}

void Trace::require(Expr ok, const char* requirement, Expr reported, Expr active) {
  graph_.checks.push_back({value_of(ok), value_of(active), value_of(reported), requirement});
}

std::vector<Expr> Trace::replay(const Graph& graph, std::span<const Expr> inputs) {
  std::vector<Expr> values(inputs.begin(), inputs.end());
  for (const Instruction& instruction : std::span(graph.code).subspan(graph.inputs)) {
    std::array<Expr, max_arity> arguments;
    std::ranges::transform(instruction.arguments(), arguments.begin(),
                           [&](Value v) { return values[v]; });
    values.push_back(
        instruction.is_leaf()
            ? append(instruction)
            : emit(*instruction.function, std::span(arguments).first(instruction.function->arity)));
  }
  for (const Check& check : graph.checks) {
    require(values[check.ok], check.requirement, values[check.reported], values[check.active]);
  }
  return values;
}

bool Trace::expands(const Function& function) const {
  const bool has_own_derivative = std::ranges::any_of(function.partials, &Partial::is_stated);
  return function.formula != nullptr && (expands_ || !has_own_derivative);
}

Graph Trace::finish(std::span<const Expr> outputs) {
  for (const Expr output : outputs) graph_.outputs.push_back(value_of(output));
  return std::move(graph_);
}

Expr emit_constant(Scalar value) {
  Trace& trace = Trace::current();
  if (value.dtype == f64) trace.require_real();
  return trace.append({&fn::constant, {}, value});
}

Expr emit(const Function& function, std::span<const Expr> arguments) {
  Trace& trace = Trace::current();
  if (function.typing == Typing::real) trace.require_real();
  if (trace.expands(function)) {
    std::array<Expr, max_arity> given;
    std::ranges::copy(arguments, given.begin());
    return function.formula({given[0], given[1], given[2], {}});
  }
  Instruction instruction{&function};
  std::ranges::transform(arguments, instruction.operands.begin(),
                         [&](Expr argument) { return trace.value_of(argument); });
  return trace.append(instruction);
}

}  // namespace leangrad::detail
