// Lets OutOfMemory say what holds the memory, which only the layers above know.
#pragma once

#include <atomic>
#include <iosfwd>

#include "leangrad/core/device.hpp"

namespace leangrad::detail {

/// The end of a message: the largest holders that this thread knows of on a device, or nothing.
struct LargestHolders {
  Device device;

  /// It must make no tensor and take no lock.
  static inline constinit std::atomic<void (*)(std::ostream&, Device)> print = nullptr;

  friend std::ostream& operator<<(std::ostream& out, const LargestHolders& holders) {
    if (const auto known = print.load(std::memory_order_relaxed)) known(out, holders.device);
    return out;
  }
};

}  // namespace leangrad::detail
