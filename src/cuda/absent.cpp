// Stands in for the rest of this folder in a build without the CUDA toolkit.
#include "core/fail.hpp"
#include "core/memory/device_memory.hpp"
#include "kernel/backend.hpp"

namespace leangrad {

int cuda_device_count() { return 0; }

namespace detail {

DeviceMemory& device_memory(const char* operation, Device device) {
  fail<DeviceError>(
      operation, "only the cpu is available, because this build has no CUDA backend; got ", device);
}

std::span<const Device> devices_in_use() noexcept { return {}; }

const Backend& cuda_backend() { fail<DeviceError>("kernel", "this build has no CUDA backend"); }

}  // namespace detail
}  // namespace leangrad
