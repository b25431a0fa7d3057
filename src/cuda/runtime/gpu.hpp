// One GPU: its primary context, the one stream that all work goes through, and its kernels.
#pragma once

#include <mutex>
#include <string>
#include <unordered_map>

#include "cuda/runtime/api.hpp"
#include "leangrad/core/device.hpp"

namespace leangrad::detail::gpu {

/// It is never destroyed, so a static tensor can outlive any other object.
struct Gpu {
  /// Throws DeviceError, which says whether the driver or the device is missing.
  static Gpu& of(const char* operation, Device device);

  const Driver& api;
  Device device;
  CUdevice handle = 0;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  int architecture = 0;

  std::mutex kernels_mutex = {};
  std::unordered_map<std::string, CUfunction> kernels = {};  // By their source.

  /// Held while any of the rest is in use. Freeing memory must never need it.
  std::recursive_mutex mutex = {};
  volatile int* failed = nullptr;  // A flag in host memory, which a kernel sets if a check fails.
  CUdeviceptr failed_on_device = 0;
  cublasHandle_t blas = nullptr;
  cusolverDnHandle_t solver = nullptr;
  cusolverDnParams_t solver_params = nullptr;
  gesvdjInfo_t jacobi_params = nullptr;
};

/// Makes a GPU's context current while it lives, and then gives the caller's back.
class CurrentContext {
 public:
  explicit CurrentContext(const Gpu& gpu) noexcept
      : api_(gpu.api), result_(api_.cuCtxPushCurrent(gpu.context)) {}
  ~CurrentContext() {
    if (CUcontext popped = nullptr; result_ == CUDA_SUCCESS) api_.cuCtxPopCurrent(&popped);
  }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;

  CUresult result() const { return result_; }

 private:
  const Driver& api_;
  CUresult result_;
};

}  // namespace leangrad::detail::gpu
