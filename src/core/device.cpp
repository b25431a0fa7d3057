#include "leangrad/core/device.hpp"

#include <utility>

#include "core/fail.hpp"
#include "core/memory/device_memory.hpp"

namespace leangrad {
namespace {

constinit thread_local Device this_thread_device;

}  // namespace

Device cuda(int index) {
  if (index < 0 || index > UINT8_MAX) {
    detail::fail<DeviceError>("cuda", "the index must be in [0, 255], got ", index);
  }
  return {Device::Kind::cuda, static_cast<std::uint8_t>(index)};
}

void synchronize(Device device) {
  if (device != cpu()) detail::device_memory("synchronize", device).wait("synchronize");
}

Device default_device() noexcept { return this_thread_device; }

DeviceScope::DeviceScope(Device device) noexcept
    : outer_(std::exchange(this_thread_device, device)) {}

DeviceScope::~DeviceScope() { this_thread_device = outer_; }

void detail::throw_mixed_devices(const char* operation, Device first, Device second) {
  fail<TypeError>(operation, "tensors must be on one device, got ", first, " and ", second,
                  "; move one with to()");
}

void detail::throw_not_on_host(const char* operation, Device device) {
  fail<TypeError>(operation, "it runs only on the cpu, got a tensor on ", device,
                  "; move it with to(cpu())");
}

}  // namespace leangrad
