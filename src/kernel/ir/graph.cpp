#include "kernel/ir/graph.hpp"

#include <algorithm>

#include <boost/container_hash/hash.hpp>

namespace leangrad::detail {

std::size_t GraphHash::operator()(const Instruction& instruction) const noexcept {
  std::size_t hash = boost::hash_value(instruction.operands);
  boost::hash_combine(hash, instruction.function);
  boost::hash_combine(hash, instruction.constant.bits);
  return hash;
}

std::size_t GraphHash::operator()(const Graph& graph) const noexcept {
  std::size_t hash = boost::hash_value(graph.outputs);
  for (const Instruction& instruction : graph.code) boost::hash_combine(hash, (*this)(instruction));
  return hash;
}

std::vector<bool> needed_for(const Graph& graph, const std::vector<Value>& roots) {
  std::vector<bool> needed(graph.code.size());
  for (const Value v : roots) needed[v] = true;
  for (std::size_t v = graph.code.size(); v-- > 0;) {
    for (const Value argument : graph.code[v].arguments()) {
      needed[argument] = needed[argument] || needed[v];
    }
  }
  return needed;
}

Subgraph extract(const Graph& graph, const Selection& selection) {
  const auto size = static_cast<Value>(graph.code.size());
  std::vector<bool> is_input(size);
  for (Value v = 0; v < size; ++v) is_input[v] = graph.code[v].opcode() == Opcode::input;
  for (const Value v : selection.cut) is_input[v] = true;

  std::vector<bool> live(size);
  std::fill_n(live.begin(), selection.kept_inputs, true);
  for (const Value v : selection.outputs) live[v] = true;
  for (const Check& check : selection.checks) {
    live[check.ok] = live[check.active] = live[check.reported] = true;
  }
  for (Value v = size - 1; v >= 0; --v) {
    if (!live[v] || is_input[v]) continue;
    for (const Value argument : graph.code[v].arguments()) live[argument] = true;
  }

  Subgraph part;
  std::vector<Value> renamed(size);
  for (Value v = 0; v < size; ++v) {
    if (!live[v] || !is_input[v]) continue;
    renamed[v] = part.graph.append({});
    part.leaves.push_back(v);
  }
  for (Value v = 0; v < size; ++v) {
    if (!live[v] || is_input[v]) continue;
    Instruction copy = graph.code[v];
    for (int i = 0; i < copy.function->arity; ++i) copy.operands[i] = renamed[copy.operands[i]];
    renamed[v] = part.graph.append(copy);
  }
  for (const Value v : selection.outputs) part.graph.outputs.push_back(renamed[v]);
  for (const Check& check : selection.checks) {
    part.graph.checks.push_back(
        {renamed[check.ok], renamed[check.active], renamed[check.reported], check.requirement});
  }
  part.graph.inputs = part.leaves.size();
  part.graph.real = graph.real;
  return part;
}

}  // namespace leangrad::detail
