#include "cpu/pointwise/code.hpp"

#include <algorithm>
#include <iterator>
#include <tuple>

#include "cpu/dispatch.hpp"
#include "cpu/pointwise/branches.hpp"

namespace leangrad::detail {
namespace {

template <Opcode opcode>
constinit const Function lowered = Function::of(opcode, Typing::arithmetic);

// outer(..., inner(a, b), ...) becomes combined(a, b, c), where c is another operand of outer.
struct Combination {
  static constexpr int none = -1;

  Opcode outer;
  Opcode inner;
  int inner_position;
  int c_position;
  const Function* combined;
  int zero_position = none;  // An operand of outer that must be the constant +0.
};

constexpr std::array<Combination, 10> combinations = {{
    {Opcode::add, Opcode::mul, 0, 1, &lowered<Opcode::mul_add>},
    {Opcode::add, Opcode::mul, 1, 0, &lowered<Opcode::mul_add>},
    {Opcode::sub, Opcode::mul, 0, 1, &lowered<Opcode::mul_sub>},
    {Opcode::sub, Opcode::mul, 1, 0, &lowered<Opcode::neg_mul_add>},
    {Opcode::mul0, Opcode::sub, 0, 1, &lowered<Opcode::sub_mul0>},
    {Opcode::mul0, Opcode::sub, 1, 0, &lowered<Opcode::sub_mul0>},
    {Opcode::select, Opcode::mul, 1, 0, &lowered<Opcode::mul_where>, 2},
    {Opcode::select, Opcode::equal, 0, 2, &lowered<Opcode::unless_equal>, 1},
    {Opcode::select, Opcode::less, 0, 2, &lowered<Opcode::unless_less>, 1},
    {Opcode::select, Opcode::less_equal, 0, 2, &lowered<Opcode::unless_less_equal>, 1},
}};

bool is_positive_zero(const Instruction& instruction) {
  return instruction.opcode() == Opcode::constant && instruction.constant.bits == 0;
}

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
      v = graph.append({&lowered<Opcode::copy>, {v}});
    } else {
      taken[v] = true;
    }
  }
  return graph;
}

// A pass costs about the same whatever it computes, so a value with one reader joins that reader.
Graph with_combined_instructions(Graph graph) {
  std::vector<int> reads = count_reads(graph);
  for (const Value v : graph.outputs) ++reads[v];
  for (Instruction& outer : graph.code) {
    const auto* found = std::ranges::find_if(combinations, [&](const Combination& c) {
      const Value inner = outer.operands[c.inner_position];
      return outer.opcode() == c.outer && graph.code[inner].opcode() == c.inner &&
             reads[inner] == 1 &&
             (c.zero_position == Combination::none ||
              is_positive_zero(graph.code[outer.operands[c.zero_position]]));
    });
    if (found == combinations.end()) continue;
    const auto [a, b, unused] = graph.code[outer.operands[found->inner_position]].operands;
    outer = {found->combined, {a, b, outer.operands[found->c_position]}};
  }
  return extract(graph, {.outputs = graph.outputs, .kept_inputs = graph.inputs}).graph;
}

// Each goal comes in turn, after what it needs.
std::vector<Value> toward(const std::vector<Value>& goals, const Graph& graph,
                          const Branches& branches) {
  std::vector<Value> order;
  std::vector<bool> done(graph.code.size());
  std::vector<Value> pending(goals.rbegin(), goals.rend());
  while (!pending.empty()) {
    const Value v = pending.back();
    std::vector<Value> earlier = branches.conditions_of(v);
    std::ranges::copy(graph.code[v].arguments(), std::back_inserter(earlier));
    const auto missing = std::ranges::find_if(earlier, [&](Value a) { return !done[a]; });
    if (missing != earlier.end()) {
      pending.push_back(*missing);
      continue;
    }
    pending.pop_back();
    if (!done[v] && !graph.code[v].is_leaf()) order.push_back(v);
    done[v] = true;
  }
  return order;
}

std::vector<Value> schedule(const Graph& graph, const Branches& branches, StepOrder order) {
  std::vector<Value> goals = toward(graph.outputs, graph, branches);
  if (order == StepOrder::by_output) return goals;
  const auto turn = [&](Value v) {
    const bool fusable = joins_loops(graph.code[v].opcode());
    return std::tuple(fusable && branches.within[v] == 0, branches.within[v], fusable);
  };
  std::ranges::stable_sort(goals, {}, turn);
  return toward(goals, graph, branches);
}

}  // namespace

Code lower(const Graph& source, StepOrder order) {
  const Graph graph =
      with_one_step_per_output(with_combined_instructions(with_checks_as_outputs(source)));
  Code code;
  code.inputs = graph.inputs;
  code.outputs = source.outputs.size();

  std::vector<std::int32_t> slot(graph.code.size());
  for (std::size_t v = 0; v < graph.code.size(); ++v) {
    if (!graph.code[v].is_leaf()) continue;
    slot[v] = static_cast<std::int32_t>(v < graph.inputs ? v : code.first_register());
    if (v >= graph.inputs) code.constants.push_back(graph.code[v].constant);
  }
  std::vector<std::int32_t> output(graph.code.size(), KernelCall::no_output);
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    output[graph.outputs[i]] = static_cast<std::int32_t>(std::min(i, source.outputs.size()));
  }

  std::vector<int> reads = count_reads(graph);
  std::vector<std::int32_t> free_registers;
  const Branches branches = find_branches(graph);
  for (const Value v : schedule(graph, branches, order)) {
    const Instruction& instruction = graph.code[v];
    KernelCall step{instruction.opcode(), reads[v] > 0, {}, 0, output[v], branches.within[v]};
    step.condition = branches.selecting(instruction);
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
    code.has_lookup = code.has_lookup || step.opcode == Opcode::lookup;
  }
  for (const Value condition : branches.conditions) code.conditions.push_back(slot[condition]);
  return code;
}

}  // namespace leangrad::detail
