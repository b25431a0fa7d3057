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

/// Names a GPU. There is no CUDA backend, so putting a tensor on one throws DeviceError.
Device cuda(int index = 0);

/// Prints `cpu` or `cuda:0`.
std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace leangrad
