#include "kernel/backend.hpp"

#include "cuda/pointwise/pointwise.hpp"
#include "kernel/scalar_compiler.hpp"

namespace leangrad::detail {
namespace {

class CudaBackend final : public Backend {
 public:
  bool pointwise(const Launch& launch) const override { return gpu::run_pointwise(launch); }

  void run(const Primitive& primitive, Views reads, Views writes) const override {
    std::visit([&](const auto& each) { each.on_cuda(reads, writes); }, primitive);
  }

  std::unique_ptr<ScalarCompiler> scalar_compiler() const override { return nullptr; }
};

constexpr CudaBackend on_gpu;

}  // namespace

const Backend& cuda_backend() { return on_gpu; }

}  // namespace leangrad::detail
