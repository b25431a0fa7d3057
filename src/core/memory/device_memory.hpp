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

  /// From now until finish_deferred(), this thread's kernels may be held back and go together.
  virtual void start_deferring(const char* operation) = 0;
  /// Copies an array to a contiguous one on the host, which may have to wait for finish_deferred().
  virtual void start_download(const char* operation, const View& from, const View& to) = 0;
  /// Waits for this thread's started downloads and deferred checks, and says if the checks passed.
  virtual bool finish_deferred(const char* operation) = 0;

  /// Waits for the work of all threads.
  virtual void wait(const char* operation) = 0;
  /// Gives back to the driver all that no tensor holds.
  virtual void release_unused(const char* operation) = 0;

  /// Between these two, another library's `stream` may use a buffer. Neither holds up the host.
  virtual void lend(const char* operation, const Storage& buffer, void* stream) = 0;
  virtual void take_back(const Storage& buffer, void* stream) noexcept = 0;

  /// Between these two, tensors may read a buffer that another library's `stream` has been filling.
  /// The second waits until they have.
  virtual void start_borrowing(const char* operation, const void* buffer, void* stream) = 0;
  virtual void stop_borrowing(const void* buffer) noexcept = 0;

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
