#include "cpu/pointwise/executor.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include "core/memory/storage.hpp"
#include "core/small_vector.hpp"
#include "cpu/jit/generated_loop.hpp"
#include "cpu/pointwise/task.hpp"
#include "cpu/pointwise/totals.hpp"
#include "cpu/threads.hpp"
#include "kernel/deferred_input.hpp"

namespace leangrad::detail {
namespace {

// A smaller launch does not repay generating its loops.
constexpr std::int64_t least_fused = 512;

// Longer blocks spread the cost of a call, if they still fit the first-level cache together.
std::size_t block_bytes(const Launch& launch, const Code& code, const Runs* fused) {
  const auto is_array = [](const Argument& input) {
    return input.view != nullptr && input.view->numel > 1;
  };
  const auto arrays = static_cast<std::size_t>(std::ranges::count_if(launch.inputs, is_array));
  const auto stored = static_cast<std::size_t>(
      std::ranges::count_if(launch.outputs, [](const View* output) { return output->numel > 1; }));
  if (fused != nullptr && fused->runs.size() == 1 && arrays + stored <= 2) return longest_block;
  return code.registers + arrays <= 4 ? 8192 : 4096;
}

bool is_in_place(const Launch& launch) {
  return launch.outputs.size() == 1 && launch.outputs[0]->numel == launch.numel &&
         launch.outputs[0]->dtype != packed_bits && launch.program->graph().checks.empty() &&
         std::ranges::any_of(launch.inputs, [&](const Argument& input) {
           return input.view != nullptr && input.view->data == launch.outputs[0]->data;
         });
}

// For a deferred input that the loops would visit out of order.
[[gnu::noinline]] bool execute_with_stored(std::size_t input, Launch launch, const Code& plain) {
  const DeferredInput& deferred = *DeferredInput::of(launch.inputs[input].view);
  const Tensor whole = allocate(launch.operation, deferred.shape, deferred.dtype, cpu());
  deferred.compute(launch.operation, 0, deferred.numel, *Access::view(whole));
  SmallVector<Argument> inputs(launch.inputs.begin(), launch.inputs.end());
  inputs[input] = Argument::of(whole);
  launch.inputs = span_of(inputs);
  return execute_in_tiles(launch, plain);
}

TilePlan plan_tiles(const Launch& launch, const Code& plain) {
  const bool fuses = launch.numel >= least_fused && launch.dtype != i64 && plain.steps.size() > 1 &&
                     Executable::is_available();
  const Runs* fused = fuses ? &runs_of(*launch.program) : nullptr;
  const std::size_t bytes = block_bytes(launch, fuses ? fused->code : plain, fused);
  return {fused, bytes,
          LoopNest(launch, static_cast<std::int64_t>(bytes / element_size(launch.dtype))),
          is_in_place(launch)};
}

// Tasks that add to the same totals each get a copy. The output after the last counts failures.
std::int64_t copies_of_totals(const Launch& launch, const LoopNest& nest, std::size_t output) {
  const bool is_shared = output == launch.outputs.size() ||
                         nest.strides(launch.inputs.size() + output)[nest.split_loop()] == 0;
  return is_shared ? nest.tasks() : 1;
}

}  // namespace

std::size_t workspace_in_tiles(const Launch& launch, const Code& plain) {
  const LoopNest nest = plan_tiles(launch, plain).nest;
  std::size_t bytes = launch.program->graph().checks.empty() ? 0 : bytes_for(1 + nest.tasks(), f64);
  for (std::size_t i = 0; i < launch.outputs.size(); ++i) {
    if (launch.outputs[i]->numel < launch.numel)
      bytes += Totals::own_bytes(launch, *launch.outputs[i], copies_of_totals(launch, nest, i));
  }
  return bytes;
}

bool execute_in_tiles(const Launch& launch, const Code& plain) {
  const TilePlan plan = plan_tiles(launch, plain);
  const Code& code = plan.fused != nullptr ? plan.fused->code : plain;
  if (plan.is_in_place) {
    run_tasks_in_place(launch, code, plan);
    return true;
  }
  const LoopNest& nest = plan.nest;
  for (std::size_t i = 0; i < launch.inputs.size(); ++i) {
    if (DeferredInput::of(launch.inputs[i].view) != nullptr && !nest.reads_in_order(i))
      return execute_with_stored(i, launch, plain);
  }

  SmallVector<const View*> outputs(launch.outputs.begin(), launch.outputs.end());
  Tensor failures;
  if (!launch.program->graph().checks.empty()) {
    failures = allocate(launch.operation, {}, f64, cpu());
    outputs.push_back(Access::view(failures));
  }

  SmallVector<std::optional<Totals>> totals(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const View& output = *outputs[i];
    if (i == launch.outputs.size() || output.numel < launch.numel) {
      totals[i].emplace(launch, output, copies_of_totals(launch, nest, i));
    } else if (output.dtype == packed_bits) {
      std::memset(output.data, 0, bytes_for(output.numel, packed_bits));
    }
  }

  parallel_for(nest.tasks(), [&](std::int64_t task) {
    SmallVector<Target> targets;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      void* data = totals[i] ? totals[i]->for_task(task) : outputs[i]->data;
      targets.push_back({static_cast<std::byte*>(data), outputs[i]->dtype, totals[i].has_value()});
    }
    run_task(launch, code, plan, span_of(targets), task);
  });

  for (const std::optional<Totals>& sums : totals) {
    if (sums) sums->finish();
  }
  return !failures.defined() || *data_of<double>(failures) == 0;
}

}  // namespace leangrad::detail
