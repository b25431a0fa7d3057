#include "kernel/passes/composition.hpp"

#include <algorithm>
#include <utility>

#include "core/once.hpp"
#include "kernel/program_cache.hpp"

namespace leangrad::detail {
namespace {

bool has_same_elements(const Argument& a, const Argument& b) {
  if (a.view == nullptr || b.view == nullptr)
    return a.view == b.view && a.number.bits == b.number.bits && a.number.dtype == b.number.dtype;
  return a.view->storage == b.view->storage && a.view->data == b.view->data &&
         a.view->shape == b.view->shape && a.view->strides == b.view->strides;
}

}  // namespace

Value Composition::input(const Argument& argument) {
  for (std::size_t i = 0; i < arguments_.size(); ++i) {
    if (has_same_elements(arguments_[i], argument)) return argument_values_[i];
  }
  arguments_.push_back(argument);
  return argument_values_.emplace_back(graph_.append({}));
}

SmallVector<Value> Composition::append(const Graph& graph, std::span<const Value> inputs) {
  const auto earlier = std::ssize(graph_.code);
  graph_.code.reserve(graph_.code.size() + graph.code.size());
  SmallVector<Value, 32> renamed(inputs.begin(), inputs.end());
  for (Instruction instruction : std::span(graph.code).subspan(graph.inputs)) {
    for (int i = 0; i < instruction.function->arity; ++i)
      instruction.operands[i] = renamed[instruction.operands[i]];
    const auto first = graph_.code.begin();
    const auto same = std::find(first, first + earlier, instruction) - first;
    renamed.push_back(same < earlier ? static_cast<Value>(same) : graph_.append(instruction));
  }
  SmallVector<Value> outputs;
  for (const Value v : graph.outputs) outputs.push_back(renamed[v]);
  return outputs;
}

Composition::Result Composition::finish(std::span<const Value> outputs) const {
  auto& cache = once([] { return ProgramCache(1024); });
  Subgraph part = extract(graph_, {.outputs = {outputs.begin(), outputs.end()}});
  Result result;
  for (const Value leaf : part.leaves) {
    const auto known = std::find(argument_values_.begin(), argument_values_.end(), leaf);
    result.inputs.push_back(arguments_[known - argument_values_.begin()]);
  }
  result.program = cache.find_or_make(std::move(part.graph), [](const Graph& graph) {
    return std::make_shared<const Program>(Program::Verbatim{}, "formula", graph);
  });
  return result;
}

}  // namespace leangrad::detail
