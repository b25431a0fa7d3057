// PyTorch's eager operations, called from C++. Usage: libtorch_peer WORKLOAD...
#include <string>

#include <ATen/Parallel.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/types.h>

#include "harness.h"

namespace {

using torch::Tensor;

// Times f(x) and its gradient in x.
template <class F>
void measure(const std::string& workload, const char* form, const Tensor& input, const F& f) {
  const Tensor x = input.detach().requires_grad_();
  Tensor value, gradient;
  const double seconds = harness::seconds_per_call([&] {
    value = f(x);
    gradient = torch::autograd::grad({value}, {x})[0];
  });
  harness::report(workload, "libtorch", form, seconds, value.item<double>(),
                  gradient.sum().item<double>());
}

void small_ops(const std::string& workload, int /*size*/) {
  const Tensor c = torch::full({8}, 0.999, torch::kFloat64);
  measure(workload, "eager", torch::arange(1, 9, torch::kFloat64) / 10, [&](const Tensor& x) {
    Tensor y = x;
    for (int i = 0; i < 1000; ++i) y = y * c + x;
    return y.sum();
  });
}

void row_slices(const std::string& workload, int /*size*/) {
  const Tensor input = torch::arange(1000 * 500, torch::kFloat64).sin().view({1000, 500});
  measure(workload, "x[r]", input, [](const Tensor& x) {
    Tensor total = torch::zeros({}, torch::kFloat64);
    for (int r = 0; r < x.size(0); ++r) {
      const Tensor row = x[r];
      total = total + (row * row).sum();
    }
    return total;
  });
  // The backward of each x[r] fills a gradient the size of x; unbind builds one for all rows.
  measure(workload, "unbind", input, [](const Tensor& x) {
    Tensor total = torch::zeros({}, torch::kFloat64);
    for (const Tensor& row : x.unbind()) total = total + (row * row).sum();
    return total;
  });
}

}  // namespace

int main(int argc, char** argv) {
  at::set_num_threads(1);
  at::set_num_interop_threads(1);
  return harness::main(argc, argv, {{"small_ops", small_ops}, {"row_slices", row_slices}});
}
