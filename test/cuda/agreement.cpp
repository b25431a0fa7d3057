#include "cuda/agreement.hpp"

namespace {

// The value, the gradients of a weighted sum of it, the gradients of one of those, and so on.
Tensors derivatives_of(const OfTensors& f, Tensors x, int order) {
  if (order == 0) return {f(x)};
  lg::Tape tape;
  Tensors sources;
  for (Tensor& each : x) {
    if (lg::is_floating_point(each.dtype())) each = sources.emplace_back(tape.watch(each));
  }
  Tensors found = derivatives_of(f, x, order - 1);
  Tensor total = lg::sum(found[0]).to(lg::f64) * 0;
  lg::Generator weights(5, {.device = total.device()});
  for (const Tensor& each : found)
    total = total + lg::sum(each * (1 + lg::rand(weights, each.shape())));
  for (const Tensor& each : tape.gradient(total, sources)) found.push_back(each);
  return found;
}

}  // namespace

void check_agreement(const OfTensors& f, const Tensors& arguments, int order, double tolerance) {
  const lg::DeviceScope scope(lg::cpu());
  Tensors on_cpu;
  Tensors on_gpu;
  for (const Tensor& each : arguments) {
    on_cpu.push_back(each.to(lg::cpu()));
    on_gpu.push_back(each.to(lg::cuda(0)));
  }
  const Tensors expected = derivatives_of(f, on_cpu, order);
  const Tensors actual = derivatives_of(f, on_gpu, order);
  // A derivative that cancels to nothing is judged by the size of the value.
  const auto size_of = [](const Tensor& x) {
    return x.numel() == 0 ? 0 : lg::amax(lg::where(lg::isfinite(x), lg::abs(x), 0)).item();
  };
  for (std::size_t i = 0; i < expected.size(); ++i) {
    BOOST_TEST_CONTEXT("result " << i) {
      BOOST_CHECK_EQUAL(actual[i].device(), lg::cuda(0));
      BOOST_CHECK_EQUAL(actual[i].dtype(), expected[i].dtype());
      const double noise = tolerance * size_of(expected[0]);
      if (i == 0 || std::max(size_of(actual[i]), size_of(expected[i])) >= noise)
        CHECK_AGREES(actual[i], expected[i], tolerance);
    }
  }
}
