// NAME/SIZE/DTYPE times the compiled value and gradient of a program in loop_programs.hpp or
// other_models.hpp. first_call/ITERATIONS times compiling a plain loop.
#include <cmath>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "loop_programs.hpp"
#include "measure.hpp"
#include "other_models.hpp"

namespace {

using benchmark::State;
using lg::Tensor;
using loop_programs::Program;
using whole_programs::Size;
using whole_programs::Tensors;

/// A compiled program with its inputs, after a first call.
struct Subject {
  std::function<lg::ValueAndGrad()> step;
  benchmark::UserCounters counters;
};

Subject prepare(const Program& program, Size size, lg::DType dtype) {
  const whole_programs::Inputs inputs = program.inputs(size, dtype);
  // The data are captured, as a sampler's are, and as they are in the peer.
  const auto loss = [f = program.loss, d = inputs.data](const Tensors& p) { return f(p, d); };
  const auto step = [compiled = lg::compile(lg::value_and_grad(loss)), p = inputs.parameters] {
    return compiled(p);
  };

  // The gradient of a softmax sums to zero, so the peer is compared by the norm.
  const lg::ValueAndGrad answer = step();
  double squares = 0;
  for (const Tensor& each : answer.grads) squares += lg::sum(lg::square(each.to(lg::f64))).item();
  return {step, {{"value", answer.value.item()}, {"gradient_norm", std::sqrt(squares)}}};
}

// The repetitions of a sweep's sizes are interleaved, so each size keeps its subject.
void add_program(const Program& program, Size size, lg::DType dtype) {
  const auto body = [=, subject = std::make_shared<Subject>()](State& state) {
    lg::set_num_threads(benchmark_threads());
    if (!subject->step) *subject = prepare(program, size, dtype);
    state.counters = subject->counters;
    subject->step();  // Another size has had the caches since.
    for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(subject->step());
  };
  const std::string name =
      program.name + '/' + std::to_string(size) + (dtype == lg::f64 ? "/f64" : "/f32");
  benchmark::RegisterBenchmark(name.c_str(), body)->Unit(benchmark::kMicrosecond);
}

void first_call(State& state) {
  lg::set_num_threads(benchmark_threads());
  const auto loop = [iterations = state.range(0)](const Tensor& source, const Tensor& rate) {
    return loop_programs::relaxation(source, rate, iterations);
  };
  const auto compiled = lg::compile(lg::value_and_grad(loop));
  const Tensor source = lg::scalar(0.7), rate = lg::scalar(1.3);
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(compiled(source, rate));
  state.counters["record_bytes"] = static_cast<double>(compiled.plan(source, rate).record_bytes);
}

BENCHMARK(first_call)->Arg(10'000)->Arg(100'000)->Iterations(1)->Unit(benchmark::kMillisecond);

}  // namespace

int main(int argc, char** argv) {
  for (const std::vector<Program>& group : {loop_programs::programs(), other_models::programs()}) {
    for (const Program& program : group) {
      for (Size size = program.first; size <= program.last; ++size) {
        for (const lg::DType dtype : {lg::f64, lg::f32}) add_program(program, size, dtype);
      }
    }
  }
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
  benchmark::ClearRegisteredBenchmarks();  // Their plans must go before the library's statics.
}
