// Whether the first k steps fail is itself a script that can be tiled, so bisection finds the step
// at fault. One more script has that step report where its checks fail, tile by tile.
#include "compiler/run/first_failure.hpp"

#include <algorithm>
#include <memory>
#include <mutex>

#include "compiler/passes/passes.hpp"
#include "compiler/passes/sequences.hpp"
#include "compiler/regions/regions.hpp"
#include "core/error_kind.hpp"
#include "core/memory/copies.hpp"
#include "core/mutex.hpp"
#include "kernel/failed_check.hpp"

namespace leangrad::detail {
namespace {

Script first_steps(const Script& recorded, std::size_t count, std::vector<Window> results) {
  Script script;
  script.buffers = recorded.buffers;
  script.steps.assign(recorded.steps.begin(),
                      recorded.steps.begin() + static_cast<std::ptrdiff_t>(count));
  script.results = std::move(results);
  return script;
}

std::vector<Tensor> run_within(Script script, const Inputs& inputs, const PlanLimits& limits) {
  // A plan's recorded steps have had their buffers assigned.
  forget_assignment(script);
  remove_dead_code(script);
  Script ready = optimise(std::move(script), limits).script;
  add_regions(ready, false);
  std::vector<Tensor> results(ready.results.size());
  ScriptRunner(ready).run(inputs, results);
  return results;
}

// The first element at which one check fails.
struct Failure {
  Mutex mutex;
  std::int64_t position = max_numel;
  double value = 0;

  void note(const View& fails, const View& values, std::int64_t first) {
    const Tensor flags = on_host("compile", fails);
    const std::span all(data_of<const bool>(flags), static_cast<std::size_t>(fails.numel));
    const std::int64_t at = std::ranges::find(all, true) - all.begin();
    const std::lock_guard lock(mutex);
    if (at == fails.numel || position < first + at) return;
    position = first + at;
    value = make_view(values, {}, {}, at).item<double>();
  }
};

// Adds steps that find where a kernel would fail one of its checks.
void add_probe(Script& script, Step kernel, const Check& check, Failure& failure) {
  Graph graph = kernel.program->graph();
  const Value fails = append_failure(graph, check);
  kernel.program = std::make_shared<const Program>(
      Program::Untyped(), "compile",
      extract(graph, {.outputs = {fails, check.reported}, .kept_inputs = graph.inputs}).graph);
  kernel.writes = {add_buffer(script, kernel.space, boolean, kernel.device),
                   add_buffer(script, kernel.space, f64, kernel.device)};
  const auto note = [&failure](Views reads, Views /*writes*/, RandomStream stream) {
    failure.note(*reads[0], *reads[1], stream.first);
  };
  script.steps.push_back(kernel);
  script.steps.push_back({.kind = Step::Kind::primitive,
                          .names = kernel.names,
                          .reads = kernel.writes,
                          .primitive = primitive::Host{.work = note, .takes_positions = true}});
}

void throw_failure_of(const Script& recorded, std::size_t index, const Inputs& inputs,
                      const PlanLimits& limits) {
  const Step& step = recorded.steps[index];
  if (step.is_launch()) {
    for (const Check& check : step.code().checks) {
      Failure failure;
      Script script = steps_for(recorded, step.reads, index);
      add_probe(script, step, check, failure);
      run_within(std::move(script), inputs, limits);
      if (failure.position != max_numel)
        throw_failed_check(step.names[0], check, failure.value,
                           index_of(failure.position, step.space));
    }
    return;
  }
  // Host code names positions in its message, so it must see its operands whole. The steps of a
  // sequence name their own failures, as long as they stay as they were recorded.
  Script script = steps_for(recorded, step.reads, index);
  Step& last = script.steps.emplace_back(step);
  last.is_verbatim = is_sequence(last);
  if (last.is<primitive::Host>()) std::get<primitive::Host>(last.primitive).whole_axes = -1;
  run_within(std::move(script), inputs, limits);
}

}  // namespace

bool may_be_from_check(const std::exception& error) {
  return depends_on_values(error) || kind_of(error) == ErrorKind::shape;  // As for a bad index.
}

void throw_first_failure(const Script& recorded, const Inputs& inputs,
                         const PlanLimits& limits) try {
  std::vector<std::size_t> checks;
  for (std::size_t i = 0; i < recorded.steps.size(); ++i) {
    if (recorded.steps[i].kind != Step::Kind::fence && recorded.steps[i].has_effects())
      checks.push_back(i);
  }
  const auto passes = [&](std::size_t last) {
    if (last == checks.back()) return false;  // The caller has seen the whole script fail.
    try {
      run_within(first_steps(recorded, last + 1, {}), inputs, limits);
      return true;
    } catch (const Error& error) {
      if (!may_be_from_check(error)) throw;
      return false;
    }
  };
  if (!checks.empty())
    throw_failure_of(recorded, *std::ranges::partition_point(checks, passes), inputs, limits);
} catch (const OutOfMemory&) {
  return;  // The caller's own exception says less, but is of the right kind.
}

std::vector<Tensor> run_recorded(const Script& recorded, const std::vector<Window>& results,
                                 const Inputs& inputs, const PlanLimits& limits) {
  const Script script = first_steps(recorded, recorded.steps.size(), results);
  try {
    return run_within(script, inputs, limits);
  } catch (const Error& error) {
    if (may_be_from_check(error)) throw_first_failure(script, inputs, limits);
    throw;
  }
}

}  // namespace leangrad::detail
