#include "kernel/passes/differentiate.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "core/layout.hpp"
#include "kernel/ir/flush.hpp"
#include "kernel/ir/tracer.hpp"
#include "kernel/passes/simplify.hpp"

namespace leangrad::detail {

Graph differentiate(const Graph& graph, OperandSet needed, OperandSet differentiable, Seed seed) {
  Trace trace(graph.inputs + (seed == Seed::inputs ? std::popcount(differentiable) : 0));
  const std::vector<Expr> values = trace.replay(graph, trace.inputs().first(graph.inputs));

  std::vector<std::optional<Expr>> cotangents(values.size());
  const auto accumulate = [&](Value v, Expr term) {
    cotangents[v] = cotangents[v] ? *cotangents[v] + term : term;
  };

  std::vector<Expr> results;
  std::size_t next_seed = graph.inputs;
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    results.push_back(values[graph.outputs[i]]);
    if (i >= max_operands || !contains(differentiable, i)) continue;
    accumulate(graph.outputs[i], seed == Seed::one ? Expr(1) : trace.inputs()[next_seed++]);
  }

  // Cotangents that no needed input uses are made too, and removed as dead code.
  for (auto v = static_cast<Value>(values.size()) - 1; v >= 0; --v) {
    const std::optional<Expr> dy = cotangents[v];
    if (!dy) continue;
    const auto& [function, operands, constant] = graph.code[v];
    const At at{values[operands[0]], values[operands[1]], values[operands[2]], values[v]};
    for (int i = 0; i < function->arity; ++i) {
      const Partial& partial = function->partials[i];
      if (!partial.is_zero()) accumulate(operands[i], partial.times(*dy, at));
    }
  }

  // A partial derivative is never flushed, since a huge cotangent may yet multiply it.
  const bool flushes = seed == Seed::inputs && graph.least_gradient > 0;
  for (std::size_t i = 0; i < graph.inputs; ++i) {
    if (!contains(needed, i)) continue;
    const Expr gradient = cotangents[i].value_or(0);
    results.push_back(flushes ? fn::flush(gradient, graph.least_gradient) : gradient);
  }
  Graph joint = trace.finish(results);
  joint.first_factorable = std::min(graph.first_factorable, graph.outputs.size());
  // The values come first, and must be those of an untracked call.
  return simplify(joint, {.first_loose = joint.inputs + graph.code.size() - graph.inputs});
}

}  // namespace leangrad::detail
