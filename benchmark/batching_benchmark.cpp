// vmap and jacobian, which are timed beside PyTorch's.
#include "measure.hpp"

namespace {

using lg::Tensor;
using Tensors = std::vector<Tensor>;

void measure_derivatives(benchmark::State& state, const std::function<Tensors()>& compute) {
  lg::set_num_threads(benchmark_threads());
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(compute());
  const Tensors derivatives = compute();
  report_answer(state, {lg::sum(lg::square(derivatives[0])), derivatives});
}

// The residuals of a curve with three parameters.
void tall_jacobian(benchmark::State& state) {
  const Tensor t = lg::square(sines(scaled(state.range(0)), 0.37, 1));
  const Tensor y = sines(t.shape(), 1.7, 1);
  const auto jacobian =
      lg::jacobian([&](const Tensor& p) { return p[0] * lg::exp(-p[1] * t) + p[2] - y; });
  const Tensor parameters = lg::tensor({1.5, 0.5, -1.0});
  measure_derivatives(state, [&] { return Tensors{jacobian(parameters)}; });
}

// A 64-64-10 perceptron, with a gradient for each example.
void per_example_gradients(benchmark::State& state) {
  const auto loss = [](const Tensors& p, const Tensor& x, const Tensor& y) {
    const Tensor hidden = lg::tanh(lg::matmul(p[0], x) + p[1]);
    return lg::sum(lg::square(lg::matmul(p[2], hidden) + p[3] - y));
  };
  Tensors parameters;
  for (const lg::Shape& shape :
       {lg::Shape{64, 64}, lg::Shape{64}, lg::Shape{10, 64}, lg::Shape{10}})
    parameters.push_back(sines(shape, 1.3, 0.05));
  const Tensor x = sines({scaled(state.range(0)), 64}, 0.37, 1);
  const Tensor y = sines({x.size(0), 10}, 1.7, 1);
  const auto each = lg::vmap(lg::grad(loss), {.in_axes = {std::nullopt, 0, 0}});
  measure_derivatives(state, [&] { return each(parameters, x, y); });
}

BENCHMARK(tall_jacobian)->Arg(10'000);
BENCHMARK(per_example_gradients)->Arg(256);

}  // namespace
