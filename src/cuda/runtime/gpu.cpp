#include "cuda/runtime/gpu.hpp"

#include <array>
#include <atomic>
#include <memory>

#include "core/fail.hpp"

namespace leangrad {
namespace detail::gpu {
namespace {

int count_devices(const char* operation) {
  const Driver& api = driver(operation);
  const CUresult started = api.cuInit(0);
  if (started == CUDA_ERROR_NO_DEVICE) return 0;
  if (started == CUDA_ERROR_STUB_LIBRARY)
    fail<DeviceError>(operation, "there is no NVIDIA driver, only the toolkit's stub");
  check(operation, started);
  int version = 0;
  check(operation, api.cuDriverGetVersion(&version));
  if (version / 1000 < CUDA_VERSION / 1000) {
    fail<DeviceError>(operation, "the NVIDIA driver must support CUDA ", CUDA_VERSION / 1000,
                      ", but it supports only CUDA ", version / 1000);
  }
  int count = 0;
  check(operation, api.cuDeviceGetCount(&count));
  return count;
}

std::unique_ptr<Gpu> start(const char* operation, Device device) {
  if (const int count = count_devices(operation); device.index >= count) {
    fail<DeviceError>(operation, "there is no device ", device, ": the NVIDIA driver finds ", count,
                      count == 1 ? " GPU" : " GPUs");
  }
  const Driver& api = driver(operation);
  std::unique_ptr<Gpu> gpu(new Gpu{api, device});
  check(operation, api.cuDeviceGet(&gpu->handle, device.index));
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(operation, api.cuDeviceGetAttribute(&value, which, gpu->handle));
    return value;
  };
  if (attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 0)
    fail<DeviceError>(operation, device, " must support the stream-ordered allocator");
  gpu->architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                      attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);

  check(operation, api.cuDevicePrimaryCtxRetain(&gpu->context, gpu->handle));
  const CurrentContext current(*gpu);
  check(operation, current.result());
  check(operation, api.cuStreamCreate(&gpu->stream, CU_STREAM_NON_BLOCKING));
  void* flag = nullptr;
  check(operation, api.cuMemHostAlloc(&flag, sizeof(int), CU_MEMHOSTALLOC_DEVICEMAP));
  check(operation, api.cuMemHostGetDevicePointer(&gpu->failed_on_device, flag, 0));
  gpu->failed = static_cast<int*>(flag);
  return gpu;
}

}  // namespace

Gpu& Gpu::of(const char* operation, Device device) {
  static constinit std::array<std::atomic<Gpu*>, 256> started = {};
  static constinit std::mutex starting;
  std::atomic<Gpu*>& known = started[device.index];
  if (known == nullptr) {
    const std::lock_guard lock(starting);
    if (known == nullptr) known = start(operation, device).release();
  }
  return *known;
}

}  // namespace detail::gpu

int cuda_device_count() {
  try {
    return detail::gpu::count_devices("cuda_device_count");
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace leangrad
