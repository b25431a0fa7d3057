#include "kernel/failed_check.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "core/fail.hpp"
#include "core/layout.hpp"
#include "core/memory/copies.hpp"

namespace leangrad::detail {

// A sampler may fail one check thousands of times, so these are kept.
struct Probe {
  std::unique_ptr<const Program> fails, reported;
};

namespace {

Probe probe_for(const Program& program, const Check& check) {
  Graph graph = program.graph();
  const auto program_for = [&](Value value) {
    return std::make_unique<const Program>(
        program, extract(graph, {.outputs = {value}, .kept_inputs = graph.inputs}).graph);
  };
  const Value fails = append_failure(graph, check);
  return {program_for(fails), program_for(check.reported)};
}

Tensor compute(const Launch& failed, const Program& probe, const Shape& space,
               std::span<const Argument> inputs, DType dtype) {
  Tensor result = allocate(failed.operation, space, dtype, failed.device());
  const View* output = Access::view(result);
  device_backend(failed.device())
      .pointwise(
          {failed.operation, &probe, failed.dtype, space, output->numel, inputs, {&output, 1}});
  return on_host(failed.operation, *output);
}

std::optional<Shape> first_failure(const Launch& failed, const Probe& probe) {
  const Tensor bits = compute(failed, *probe.fails, failed.space, failed.inputs, packed_bits);

  const std::span bytes(data_of<const std::uint8_t>(bits), bits.storage_bytes());
  const auto found = std::ranges::find_if(bytes, [](std::uint8_t byte) { return byte != 0; });
  if (found == bytes.end()) return std::nullopt;
  return index_of((found - bytes.begin()) * 8 + std::countr_zero(*found), failed.space);
}

double value_at(const Launch& failed, const Probe& probe, const Shape& index) {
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
  return compute(failed, *probe.reported, {}, inputs, f64).item<double>();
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
  const Program& program = *failed.program;
  for (std::uint64_t position = 0; const Check& check : program.graph().checks) {
    const Probe& probe =
        program.derived<Probe>({position++, 0}, [&] { return probe_for(program, check); });
    const std::optional<Shape> index = first_failure(failed, probe);
    if (!index) continue;
    throw_failed_check(failed.operation, check, value_at(failed, probe, *index), *index);
  }
  fail<DomainError>(failed.operation, "an operand changed while it was being validated");
}

}  // namespace leangrad::detail
