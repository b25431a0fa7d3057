#include "compiler/passes/open_kernel.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

#include "compiler/passes/passes.hpp"
#include "core/layout.hpp"
#include "core/once.hpp"
#include "kernel/passes/simplify.hpp"
#include "kernel/program_cache.hpp"

namespace leangrad::detail {

Shape without_unit_axes(const Shape& space) {
  Shape kept;
  for (const std::int64_t size : space) {
    if (size != 1) kept.push_back(size);
  }
  return kept;
}

Window aligned(Window window, const Shape& space) {
  if (window.is_number()) return window;
  const Shape shape = std::exchange(window.shape, {});
  const Strides strides = std::exchange(window.strides, {});
  for (int axis = -space.rank(); axis < 0; ++axis) {
    if (space[axis] == 1) continue;
    const bool varies = -axis <= shape.rank() && shape[axis] > 1 && strides[axis] != 0;
    window.shape.push_back(varies ? space[axis] : 1);
    window.strides.push_back(varies ? strides[axis] : 0);
  }
  return window;
}

std::optional<std::vector<int>> matching_axes(const Window& first, const Window& second) {
  if (first.buffer != second.buffer || first.offset != second.offset ||
      numel_of(first.shape) != numel_of(second.shape))
    return std::nullopt;
  std::vector<int> axes;
  for (int own = 0; own < first.shape.rank(); ++own) {
    const auto matches = [&](int axis) {
      return second.shape[axis] == first.shape[own] && second.strides[axis] == first.strides[own] &&
             std::ranges::count(axes, axis) == 0;
    };
    int axis = 0;
    while (axis < second.shape.rank() && !matches(axis)) ++axis;
    if (axis == second.shape.rank()) return std::nullopt;
    axes.push_back(axis);
  }
  return axes;
}

Window permuted(Window window, const std::vector<int>& axes) {
  if (window.is_number()) return window;
  const Shape shape = std::exchange(window.shape, {});
  const Strides strides = std::exchange(window.strides, {});
  for (const int axis : axes) {
    const bool varies = shape[axis] > 1 && strides[axis] != 0;
    window.shape.push_back(varies ? shape[axis] : 1);
    window.strides.push_back(varies ? strides[axis] : 0);
  }
  return window;
}

void open_kernel(Step& kernel) {
  kernel.graph = kernel.program->graph();
  for (std::size_t i = 0; i < kernel.reads.size(); ++i) {
    kernel.reads[i] = aligned(kernel.reads[i], kernel.space);
    kernel.reads[i].value = static_cast<Value>(i);
  }
  for (std::size_t i = 0; i < kernel.writes.size(); ++i) {
    kernel.writes[i] = aligned(kernel.writes[i], kernel.space);
    kernel.writes[i].value = kernel.graph.outputs[i];
    kernel.writes[i].is_factorable = i >= kernel.graph.first_factorable;
  }
  kernel.space = without_unit_axes(kernel.space);
}

void open_kernels(Script& script) {
  for (Step& step : script.steps) {
    if (step.is_kernel()) open_kernel(step);
  }
}

Value load(Step& kernel, Window window) {
  const auto known = std::ranges::find_if(
      kernel.reads, [&](const Window& each) { return each.has_elements_of(window); });
  if (known != kernel.reads.end()) return known->value;
  window.value = kernel.graph.append({});
  return kernel.reads.emplace_back(std::move(window)).value;
}

bool is_forwardable(const Script& script, const Step& kernel, const Window& write) {
  const DType stored = script.buffers[write.buffer].dtype;
  return write.shape == kernel.space && (stored == kernel.dtype || unpacked(stored) == boolean);
}

Value forwarded(const Script& script, Step& kernel, const Window& write, Value value) {
  if (unpacked(script.buffers[write.buffer].dtype) != boolean ||
      kernel.graph.code[value].function->is_predicate())
    return value;
  const auto read = std::ranges::find(kernel.reads, value, &Window::value);
  const bool is_flag = read != kernel.reads.end() && !read->is_number() &&
                       unpacked(script.buffers[read->buffer].dtype) == boolean;
  return is_flag ? value
                 : kernel.graph.append({&fn::not_equal, {value, kernel.graph.append_constant(0)}});
}

std::vector<Value> roots_of(const Step& kernel) {
  std::vector<Value> roots;
  for (const Window& write : kernel.writes) roots.push_back(write.value);
  for (const Check& check : kernel.graph.checks)
    roots.insert(roots.end(), {check.ok, check.active, check.reported});
  return roots;
}

std::vector<Value> copy_values(const Step& from, const std::vector<bool>& wanted, Step& to,
                               const std::function<Value(const Window&)>& read) {
  std::vector<Value> renamed(from.graph.code.size());
  for (const Window& window : from.reads) {
    if (wanted[window.value]) renamed[window.value] = read(window);
  }
  for (std::size_t v = 0; v < renamed.size(); ++v) {
    Instruction copy = from.graph.code[v];
    if (!wanted[v] || copy.opcode() == Opcode::input) continue;
    for (int i = 0; i < copy.function->arity; ++i) copy.operands[i] = renamed[copy.operands[i]];
    renamed[v] = to.graph.append(copy);
  }
  for (const char* name : from.names) {
    if (std::ranges::count(to.names, std::string_view(name)) == 0) to.names.push_back(name);
  }
  return renamed;
}

void copy_checks(const Step& from, const std::vector<Value>& renamed, Step& to) {
  for (const Check& check : from.graph.checks) {
    to.graph.checks.push_back(
        {renamed[check.ok], renamed[check.active], renamed[check.reported], check.requirement});
  }
}

void trim(Step& kernel) {
  Selection needed{.checks = kernel.graph.checks};
  for (const Window& write : kernel.writes) needed.outputs.push_back(write.value);
  Subgraph part = extract(kernel.graph, needed);
  std::vector<Window> reads;
  for (const Value leaf : part.leaves) {
    reads.push_back(*std::ranges::find(kernel.reads, leaf, &Window::value));
    reads.back().value = static_cast<Value>(reads.size() - 1);
  }
  kernel.reads = std::move(reads);
  for (std::size_t i = 0; i < kernel.writes.size(); ++i)
    kernel.writes[i].value = part.graph.outputs[i];
  kernel.graph = std::move(part.graph);
}

bool close_kernel(Step& kernel) {
  auto& programs = once([] { return ProgramCache(4096); });
  bool is_built = false;
  kernel.is_fused = true;
  const auto factorable =
      std::stable_partition(kernel.writes.begin(), kernel.writes.end(),
                            [](const Window& each) { return !each.is_factorable; });
  const auto first_factorable = static_cast<std::size_t>(factorable - kernel.writes.begin());
  trim(kernel);
  kernel.graph.first_factorable = first_factorable;
  kernel.program = programs.find_or_make(std::exchange(kernel.graph, {}), [&](const Graph& graph) {
    is_built = true;
    return std::make_shared<const Program>(Program::Untyped(), "compile", simplify(graph));
  });
  return is_built;
}

std::size_t close_kernels(Script& script) {
  std::size_t built = 0;
  for (Step& step : script.steps) {
    if (step.loop != nullptr)
      built += close_kernels(step.loop->body) + close_kernels(step.loop->rest);
    if (!step.graph.code.empty() && close_kernel(step)) ++built;
  }
  return built;
}

}  // namespace leangrad::detail
