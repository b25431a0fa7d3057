#include "cpu/pointwise/runs.hpp"

#include <algorithm>

#include "cpu/dispatch.hpp"

namespace leangrad::detail {
namespace {

StepRun longest_run(std::span<const KernelCall> steps) {
  StepRun run{steps.first(0)};
  do {
    const KernelCall& step = steps[run.steps.size()];
    const bool may_join = joins_loops(steps[0].opcode) && joins_loops(step.opcode) &&
                          step.within == steps[0].within &&
                          run.reads.size() + max_arity <= StepRun::most_reads;
    if (!run.steps.empty() && !may_join) break;
    for (int i = 0; i < max_arity; ++i) {
      if (std::ranges::count(run.steps, step.from[i], &KernelCall::to) > 0) continue;
      const auto read = std::ranges::find(run.reads, step.from[i]) - run.reads.begin();
      if (read == std::ssize(run.reads)) run.reads.push_back(step.from[i]);
      if (step.opcode == Opcode::mul0 || (step.opcode == Opcode::sub_mul0 && i == 2))
        run.factors.set(read);
    }
    if (step.condition != KernelCall::no_condition &&
        run.conditions.size() < StepRun::most_conditions &&
        std::ranges::count(run.conditions, step.condition) == 0) {
      run.conditions.push_back(step.condition);
    }
    run.steps = steps.first(run.steps.size() + 1);
  } while (run.steps.size() < std::min(steps.size(), StepRun::most_steps));
  return run;
}

}  // namespace

Runs::Runs(const Graph& graph)
    : code(lower(graph, StepOrder::fusable_last)),
      is_read_by_kernel(code.first_register() + code.registers) {
  for (std::span<const KernelCall> rest = code.steps; !rest.empty();) {
    rest = rest.subspan(runs.emplace_back(longest_run(rest)).steps.size());
  }

  std::vector<bool> is_live(is_read_by_kernel.size());
  std::for_each(runs.rbegin(), runs.rend(), [&](StepRun& run) {
    for (std::size_t i = run.steps.size(); i-- > 0;) {
      run.kept[i] = is_live[run.steps[i].to];
      is_live[run.steps[i].to] = false;
    }
    for (const std::int32_t slot : run.reads) {
      is_live[slot] = true;
      if (!run.is_fused()) is_read_by_kernel[slot] = true;
    }
  });
  for (const std::int32_t slot : code.conditions) is_read_by_kernel[slot] = true;
}

}  // namespace leangrad::detail
