// The value and gradient of each whole program. eager/NAME and compiled/NAME time it, and
// eager_peak/NAME and compiled_peak/NAME count its bytes above the inputs.
#include <cmath>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "measure.hpp"
#include "whole_programs.hpp"

namespace {

using benchmark::State;
using whole_programs::Inputs;
using whole_programs::Tensors;
using whole_programs::Workload;

/// One form of a program, with its inputs, after a first call.
struct Subject {
  std::string name;
  Inputs inputs;
  std::function<lg::ValueAndGrad()> step = {};
  benchmark::UserCounters counters = {};
};

std::size_t saved_bytes(const Workload& workload, const Inputs& inputs) {
  lg::Tape tape;
  Tensors watched;
  for (const lg::Tensor& each : inputs.parameters) watched.push_back(tape.watch(each));
  const lg::Tensor value = workload.loss(watched, inputs.data);
  return tape.memory().exclusive_bytes;
}

std::unique_ptr<Subject> prepare(const std::string& name, const Workload& workload,
                                 bool is_compiled) {
  auto subject = std::make_unique<Subject>(Subject{name, workload.inputs(workload.size)});
  const Inputs& inputs = subject->inputs;
  const auto eager = lg::value_and_grad(workload.loss, {.argnums = {0}});
  if (is_compiled) {
    lg::CompileOptions options;
    if (workload.budget_bytes != 0) options.budget_bytes = workload.budget_bytes;
    const auto compiled = lg::compile(eager, options);
    subject->step = [compiled, &inputs] { return compiled(inputs.parameters, inputs.data); };
    subject->counters["constant_bytes"] =
        static_cast<double>(compiled.plan(inputs.parameters, inputs.data).constant_bytes);
  } else {
    subject->step = [eager, &inputs] { return eager(inputs.parameters, inputs.data); };
    subject->counters["saved_bytes"] = static_cast<double>(saved_bytes(workload, inputs));
  }

  // Some of these gradients sum to zero, so the peers are compared by the norm.
  const lg::ValueAndGrad answer = subject->step();
  double squares = 0;
  for (const lg::Tensor& each : answer.grads)
    squares += each.defined() ? lg::sum(each * each).item() : 0;
  subject->counters["value"] = answer.value.item();
  subject->counters["gradient_norm"] = std::sqrt(squares);
  return subject;
}

void time_steps(State& state, const Subject& subject) {
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(subject.step().value.item());
  }
}

void count_bytes(State& state, const Subject& subject) { count_peak(state, subject.step); }

// A benchmark is called again for each repetition, so the latest subject is kept.
void add_program(const std::string& form, const Workload& workload,
                 void (*run)(State&, const Subject&), std::unique_ptr<Subject>& latest) {
  const std::string name = form + '/' + workload.name;
  const auto body = [=, &latest](State& state) {
    lg::set_num_threads(benchmark_threads());
    try {
      if (latest == nullptr || latest->name != name) {
        latest.reset();
        latest = prepare(name, workload, form.starts_with("compiled"));
      }
    } catch (const lg::OutOfMemory& error) {
      return state.SkipWithError(error.what());
    }
    state.counters = latest->counters;
    run(state, *latest);
  };
  benchmark::RegisterBenchmark(name.c_str(), body)->UseRealTime()->Unit(benchmark::kMillisecond);
}

}  // namespace

int main(int argc, char** argv) {
  std::unique_ptr<Subject> latest;
  for (const Workload& workload : whole_programs::workloads()) {
    for (const std::string form : {"eager", "compiled"}) {
      add_program(form, workload, time_steps, latest);
      add_program(form + "_peak", workload, count_bytes, latest);
    }
  }
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
}
