// The memory of a device, which host code reaches only through this interface.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "core/memory/allocator.hpp"
#include "leangrad/core/handle.hpp"

namespace leangrad::detail {

class DeviceMemory {
 public:
  virtual Allocator& allocator() = 0;

  /// Copies host bytes to a contiguous array. They may change as soon as it returns.
  virtual void upload(const char* operation, const void* from, const View& to) = 0;
  /// Waits for the elements, and writes them to the host in row-major order.
  virtual void download(const char* operation, const View& from, void* to) = 0;
  /// Sets each element of an array that is contiguous or has rank 1 to the low bytes of `bits`.
  virtual void fill(const char* operation, const View& to, std::uint64_t bits) = 0;
  virtual void wait(const char* operation) = 0;

 protected:
  ~DeviceMemory() = default;
};

// The cuda folder defines these two.

/// Of any device but the CPU. Throws DeviceError unless tensors can live there.
DeviceMemory& device_memory(const char* operation, Device device);

/// The devices that have been used so far, but for the CPU.
std::span<const Device> devices_in_use() noexcept;

inline Allocator& allocator_of(const char* operation, Device device) {
  return device == cpu() ? host_allocator() : device_memory(operation, device).allocator();
}

/// `cpu` or `cuda:0`.
std::string name_of(Device device);

/// On all devices together.
std::size_t all_live_bytes();

[[noreturn]] void throw_mixed_devices(const char* operation, Device first, Device second);
[[noreturn]] void throw_not_on_host(const char* operation, Device device);

inline void require_same_device(const char* operation, Device first, Device second) {
  if (first != second) throw_mixed_devices(operation, first, second);
}

inline void require_host(const char* operation, Device device) {
  if (device != cpu()) throw_not_on_host(operation, device);
}

}  // namespace leangrad::detail
