#include "cpu/jit/loop_body.hpp"

#include <algorithm>
#include <map>
#include <optional>

#include "cpu/jit/body_builder.hpp"

namespace leangrad::detail {
namespace {

// Whether a step's condition holds for the whole block, or for none of it.
std::optional<bool> known_condition(const StepRun& run, const LoopForm& form,
                                    const KernelCall& step) {
  const auto position = std::ranges::find(run.conditions, step.condition) - run.conditions.begin();
  const unsigned untaken = form.untaken >> 2 * position & 3U;
  return untaken == 0 ? std::nullopt : std::optional(untaken == 2);
}

}  // namespace

MachineBody loop_body(const Code& code, const StepRun& run, const LoopForm& form) {
  using enum MachineOp::Kind;
  BodyBuilder build(form.dtype);
  std::map<std::int32_t, int> in_slot;
  // A block is loaded where it is first read, so that it holds a register no longer than it must.
  const auto read = [&](std::size_t slot) {
    if (const auto known = in_slot.find(slot); known != in_slot.end()) return known->second;
    if (slot >= code.inputs && slot < code.first_register()) {
      return build.number(code.constants[slot - code.inputs].real());
    }
    const auto i = std::ranges::find(run.reads, slot) - run.reads.begin();
    if (form.bytes[i]) return build.as_number(build.leaf(load_mask, i));
    if (!form.uniform[i]) return build.leaf(load, i);
    const int value = build.leaf(broadcast, i);
    return run.factors[i] && form.has_ordinary_factors ? build.as_ordinary(value) : value;
  };

  std::optional<int> failures;  // All checks have one output, and only whether it is zero matters.
  for (std::size_t i = 0; i < run.steps.size(); ++i) {
    const KernelCall& step = run.steps[i];
    std::array from{read(step.from[0]), read(step.from[1]), read(step.from[2])};
    if (const std::optional<bool> holds = known_condition(run, form, step))
      from[step.opcode == Opcode::select ? 0 : 2] = build.number(*holds ? 1 : 0);
    const int value = in_slot[step.to] = build.result_of(step.opcode, from[0], from[1], from[2]);
    if (run.kept[i] || (step.output != KernelCall::no_output && !form.summed[i])) {
      build.effect(store, value, i);
    }
    if (!form.summed[i]) continue;
    if (static_cast<std::size_t>(step.output) < code.outputs) {
      build.add_to_total(value, i);
      continue;
    }
    failures = failures ? build.op(bit_or, *failures, build.as_mask(value)) : build.as_mask(value);
    if (std::ranges::count(run.steps.subspan(i + 1), step.output, &KernelCall::output) == 0)
      build.effect(count, *failures, i);
  }
  return std::move(build).without_dead_code();
}

}  // namespace leangrad::detail
