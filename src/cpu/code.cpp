#include "cpu/code.hpp"

#include <algorithm>

namespace leangrad::detail {
namespace {

constinit const Function copy{"copy", 1, Typing::arithmetic, Opcode::copy};
constinit const Function mul_add{"mul_add", 3, Typing::arithmetic, Opcode::mul_add};
constinit const Function mul_sub{"mul_sub", 3, Typing::arithmetic, Opcode::mul_sub};
constinit const Function neg_mul_add{"neg_mul_add", 3, Typing::arithmetic, Opcode::neg_mul_add};

std::vector<int> count_reads(const Graph& graph) {
  std::vector<int> reads(graph.code.size());
  for (const Instruction& instruction : graph.code) {
    for (const Value v : instruction.arguments()) ++reads[v];
  }
  return reads;
}

// Each check becomes an output that is 1 where it fails.
Graph with_checks_as_outputs(Graph graph) {
  for (const Check& check : graph.checks) {
    const Value zero = graph.append_constant(0);
    graph.outputs.push_back(graph.append({&fn::select, {check.ok, zero, check.active}}));
  }
  return extract(graph, {.outputs = graph.outputs, .kept_inputs = graph.inputs}).graph;
}

// A step writes at most one output, and a leaf has no step.
Graph with_one_step_per_output(Graph graph) {
  std::vector<bool> taken(graph.code.size());
  for (Value& v : graph.outputs) {
    if (graph.code[v].is_leaf() || taken[v]) {
      v = graph.append({&copy, {v}});
    } else {
      taken[v] = true;
    }
  }
  return graph;
}

Graph with_multiply_adds(Graph graph) {
  std::vector<int> reads = count_reads(graph);
  for (const Value v : graph.outputs) ++reads[v];
  const auto is_lone_product = [&](Value v) {
    return graph.code[v].opcode() == Opcode::mul && reads[v] == 1;
  };
  for (Instruction& instruction : graph.code) {
    const bool adds = instruction.opcode() == Opcode::add;
    if (!adds && instruction.opcode() != Opcode::sub) continue;
    const auto [a, b, unused] = instruction.operands;
    if (is_lone_product(a)) {
      instruction = {adds ? &mul_add : &mul_sub, graph.code[a].operands};
      instruction.operands[2] = b;
    } else if (is_lone_product(b)) {
      instruction = {adds ? &mul_add : &neg_mul_add, graph.code[b].operands};
      instruction.operands[2] = a;
    }
  }
  return extract(graph, {.outputs = graph.outputs, .kept_inputs = graph.inputs}).graph;
}

// Each output's instructions run together, so that few values are live and they stay in cache.
std::vector<Value> schedule(const Graph& graph) {
  std::vector<Value> order;
  std::vector<bool> done(graph.code.size());
  std::vector<Value> pending(graph.outputs.rbegin(), graph.outputs.rend());
  while (!pending.empty()) {
    const Value v = pending.back();
    const auto arguments = graph.code[v].arguments();
    const auto missing = std::ranges::find_if(arguments, [&](Value a) { return !done[a]; });
    if (missing != arguments.end()) {
      pending.push_back(*missing);
      continue;
    }
    pending.pop_back();
    if (!done[v] && !graph.code[v].is_leaf()) order.push_back(v);
    done[v] = true;
  }
  return order;
}

}  // namespace

Code lower(const Graph& source) {
  const Graph graph = with_one_step_per_output(with_multiply_adds(with_checks_as_outputs(source)));
  Code code;
  code.inputs = graph.inputs;

  std::vector<std::int32_t> slot(graph.code.size());
  for (std::size_t v = 0; v < graph.code.size(); ++v) {
    if (!graph.code[v].is_leaf()) continue;
    slot[v] = static_cast<std::int32_t>(v < graph.inputs ? v : code.first_register());
    if (v >= graph.inputs) code.constants.push_back(graph.code[v].constant);
  }
  std::vector<std::int32_t> output(graph.code.size(), Step::no_output);
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    output[graph.outputs[i]] = static_cast<std::int32_t>(std::min(i, source.outputs.size()));
  }

  std::vector<int> reads = count_reads(graph);
  std::vector<std::int32_t> free_registers;
  for (const Value v : schedule(graph)) {
    const Instruction& instruction = graph.code[v];
    Step step{instruction.opcode(), reads[v] > 0, {}, 0, output[v]};
    step.from.fill(slot[instruction.operands[0]]);
    for (int i = 0; i < instruction.function->arity; ++i) {
      const Value argument = instruction.operands[i];
      step.from[i] = slot[argument];
      if (--reads[argument] == 0 && !graph.code[argument].is_leaf()) {
        free_registers.push_back(slot[argument]);
      }
    }
    if (free_registers.empty()) {
      free_registers.push_back(static_cast<std::int32_t>(code.first_register() + code.registers++));
    }
    step.to = slot[v] = free_registers.back();
    if (step.is_read_later) free_registers.pop_back();
    code.steps.push_back(step);
  }
  return code;
}

}  // namespace leangrad::detail
