// A user's CUDA file, with a kernel of its own beside the library's templates. nvcc must compile
// it.
#include <vector>

#include <leangrad/leangrad.hpp>

namespace lg = leangrad;

__global__ void twice(double* x) { x[threadIdx.x] *= 2; }

struct Cube {
  static constexpr const char* name = "cube";
  static lg::Tensor forward(const lg::Tensor& x) { return x * x * x; }
  static auto pullback(lg::Capture& capture, const lg::Tensor& x, const lg::Tensor& /*y*/) {
    return [x = capture.save(x)](const lg::Tensor& dy) { return 3 * dy * *x * *x; };
  }
};

double slopes(const lg::Tensor& x) {
  const auto fused = lg::fuse([](auto a, auto b) { return a * lg::exp(b); });
  const auto loss = [&](const lg::Tensor& t) {
    return lg::distributions::Normal(fused(t, 2.0), 1.0).log_prob_sum(lg::apply(Cube{}, t));
  };
  const auto scalar = [](const auto& v) { return v[0] * sin(v[1]); };
  std::vector<double> gradient;
  return lg::sum(lg::compile(lg::grad(lg::checkpoint(loss)))(x)).item() +
         lg::gradient(scalar, std::vector{1.0, 2.0}, gradient);
}
