#include "compiler/analysis/work.hpp"

#include <algorithm>

namespace leangrad::detail {
namespace {

constexpr double to_start_step = 500;
constexpr double to_start_on_gpu = 100'000;  // A core's share of what a GPU could do meanwhile.
constexpr double to_start_row = 2;
constexpr double to_move_element = 0.15;
constexpr double to_pack_element = 0.3;
constexpr double multiply_add = 0.025;
constexpr double cheap_instruction = 0.05;
constexpr double costly_instruction = 0.7;
constexpr double unvectorised_element = 2;

double count_of(const Window& window) {
  double count = 1;
  for (int axis = 0; axis < window.shape.rank(); ++axis)
    count *= window.strides[axis] != 0 ? static_cast<double>(window.shape[axis]) : 1;
  return count;
}

double work_of_launch(const Step& step) {
  const auto count = static_cast<double>(numel_of(step.space));
  double work = count * work_for_each(step.code());
  if (step.space.rank() > 1) work += count / static_cast<double>(step.space[-1]) * to_start_row;
  for (std::size_t i = 0; i < step.operands(); ++i)
    work += count_of(step.operand(i)) * to_move_element;
  return work;
}

double work_of_primitive(const Step& step) {
  const Window& first = step.operand(0);
  const Window& last = step.operand(step.operands() - 1);
  if (step.is<primitive::Matmul>()) {
    const Window& second = step.reads[1];
    double products = static_cast<double>(
        numel_of(axes_between(first.shape, first.shape.rank() - 2, first.shape.rank())) *
        second.shape[-1]);
    for (int axis = 0; axis < first.shape.rank() - 2; ++axis)
      products *= static_cast<double>(std::max(first.shape[axis], second.shape[axis]));
    return products * multiply_add +
           (count_of(first) + count_of(second) + count_of(last)) * to_pack_element;
  }
  if (step.is<primitive::Factor>() || step.is<primitive::Solve>()) {
    return count_of(step.writes[0]) * static_cast<double>(first.shape[-1]) * multiply_add +
           (count_of(first) + count_of(step.writes[0])) * to_pack_element;
  }
  return unvectorised_element * count_of(step.is<primitive::ScatterAdd>() ? step.reads[1] : last);
}

}  // namespace

double work_for_each(const Graph& graph) {
  double work = 0;
  for (const Instruction& each : graph.code) {
    if (each.opcode() == Opcode::formula) {
      work += work_for_each(program_of(*each.function).expanded(0).graph());
    } else if (!each.is_leaf()) {
      work += is_costly(each.opcode()) ? costly_instruction : cheap_instruction;
    }
  }
  return work;
}

double work_of(const Script& script, const Step& step) {
  if (step.loop != nullptr) {
    const std::int64_t whole_tiles = step.loop->extent / step.loop->tile;
    return static_cast<double>(whole_tiles) * work_of(step.loop->body) + work_of(step.loop->rest);
  }
  if (step.kind == Step::Kind::opaque || step.operands() == 0) return to_start_step;
  const Window& last = step.operand(step.operands() - 1);
  const bool is_on_gpu =
      (last.is_number() ? step.device : script.buffers[last.buffer].device) != cpu();
  return (is_on_gpu ? to_start_on_gpu : to_start_step) +
         (step.is_launch() ? work_of_launch(step) : work_of_primitive(step));
}

double work_of(const Script& script) {
  double work = 0;
  for (const Step& step : script.steps) work += work_of(script, step);
  return work;
}

}  // namespace leangrad::detail
