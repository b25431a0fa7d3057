#include "cpu/loop_body.hpp"

#include <algorithm>
#include <map>

#include "cpu/body_builder.hpp"

namespace leangrad::detail {

LoopBody loop_body(const Code& code, const StepRun& run, const LoopForm& form) {
  using enum VectorOp::Kind;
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

  std::map<std::int32_t, int> terms;  // All checks have one output, and so one accumulator.
  for (std::size_t i = 0; i < run.steps.size(); ++i) {
    const KernelCall& step = run.steps[i];
    const std::array from{read(step.from[0]), read(step.from[1]), read(step.from[2])};
    const int value = in_slot[step.to] = build.result_of(step.opcode, from[0], from[1], from[2]);
    if (run.kept[i] || (step.output != KernelCall::no_output && !form.summed[i])) {
      build.effect(store, value, i);
    }
    if (!form.summed[i]) continue;
    const auto [term, is_first] = terms.emplace(step.output, value);
    if (!is_first) term->second = build.op(add, term->second, value);
    if (std::ranges::count(run.steps.subspan(i + 1), step.output, &KernelCall::output) == 0) {
      build.effect(accumulate, term->second, i);
    }
  }
  return std::move(build).without_dead_code();
}

}  // namespace leangrad::detail
