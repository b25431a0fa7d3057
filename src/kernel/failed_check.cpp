#include "kernel/failed_check.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "core/fail.hpp"
#include "core/layout.hpp"
#include "core/memory/copies.hpp"

namespace leangrad::detail {
namespace {

Tensor compute(const Launch& failed, const Graph& graph, Value value, const Shape& space,
               std::span<const Argument> inputs, DType dtype) {
  const Program probe(*failed.program,
                      extract(graph, {.outputs = {value}, .kept_inputs = graph.inputs}).graph);
  Tensor result = allocate(failed.operation, space, dtype, failed.device());
  const View* output = Access::view(result);
  device_backend(failed.device())
      .pointwise(
          {failed.operation, &probe, failed.dtype, space, output->numel, inputs, {&output, 1}});
  return on_host(failed.operation, *output);
}

std::optional<Shape> first_failure(const Launch& failed, const Check& check) {
  Graph graph = failed.program->graph();
  const Value fails = append_failure(graph, check);
  const Tensor bits = compute(failed, graph, fails, failed.space, failed.inputs, packed_bits);

  const std::span bytes(data_of<const std::uint8_t>(bits), bits.storage_bytes());
  const auto found = std::ranges::find_if(bytes, [](std::uint8_t byte) { return byte != 0; });
  if (found == bytes.end()) return std::nullopt;
  return index_of((found - bytes.begin()) * 8 + std::countr_zero(*found), failed.space);
}

double value_at(const Launch& failed, Value value, const Shape& index) {
  std::vector<Tensor> elements;
  std::vector<Argument> inputs(failed.inputs.begin(), failed.inputs.end());
  for (Argument& input : inputs) {
    if (input.view == nullptr) continue;
    std::int64_t offset = 0;
    for (int axis = 0; axis < index.rank(); ++axis) {
      offset += index[axis] * broadcast_stride(*input.view, axis, index.rank());
    }
    input = Argument::of(elements.emplace_back(make_view(*input.view, {}, {}, offset)));
  }
  return compute(failed, failed.program->graph(), value, {}, inputs, f64).item<double>();
}

}  // namespace

Value append_failure(Graph& graph, const Check& check) {
  return graph.append({&fn::select, {check.ok, graph.append_constant(0), check.active}});
}

void throw_failed_check(const char* operation, const Check& check, double value,
                        const Shape& index) {
  if (index.empty()) fail<DomainError>(operation, check.requirement, ", got ", value);
  fail<DomainError>(operation, check.requirement, ", got ", value, " at index ", index);
}

void throw_failed_check(const Launch& failed) {
  for (const Check& check : failed.program->graph().checks) {
    const std::optional<Shape> index = first_failure(failed, check);
    if (!index) continue;
    throw_failed_check(failed.operation, check, value_at(failed, check.reported, *index), *index);
  }
  fail<DomainError>(failed.operation, "an operand changed while it was being validated");
}

}  // namespace leangrad::detail
