/// @file
/// Where a tensor's elements live.
#pragma once

#include <cstdint>
#include <iosfwd>

namespace leangrad {

/// A place that holds and computes tensors. The default is the CPU.
struct Device {
  /// A family of devices.
  enum class Kind : std::uint8_t {
    cpu,   ///< The host.
    cuda,  ///< An NVIDIA GPU.
  };

  Kind kind = Kind::cpu;   ///< The family.
  std::uint8_t index = 0;  ///< Which one of the family.

  /// Whether both name the same device.
  bool operator==(const Device&) const = default;
};

/// The host.
constexpr Device cpu() { return {}; }

/// Names a GPU. If there is no such GPU, putting a tensor on it throws DeviceError.
Device cuda(int index = 0);

/// How many GPUs can be used. It is 0 without a driver, or in a build without the CUDA backend.
int cuda_device_count();

/// Waits until `device` has done all the work that it was given.
void synchronize(Device device);

/// Where this thread puts a tensor that nothing else gives a place. It starts as the CPU.
Device default_device() noexcept;

/// Sets this thread's default device while it lives. Scopes nest.
class DeviceScope {
 public:
  /// Opens it. It does not touch the device.
  explicit DeviceScope(Device device) noexcept;
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  Device outer_;
};

/// Prints `cpu` or `cuda:0`.
std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace leangrad
