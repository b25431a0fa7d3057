/// @file
/// Counting and limiting the storage of tensors. The figures cover all threads, and each device has
/// its own. A function that is given no device takes the default one.
#pragma once

#include <cstddef>
#include <cstdint>

#include "leangrad/core/device.hpp"

namespace leangrad {

/// Storage bytes, as they were asked for: without rounding and without metadata.
struct MemoryStats {
  std::size_t live_bytes = 0;    ///< Held by tensors now, adopted buffers included.
  std::size_t peak_bytes = 0;    ///< The most that was live since reset_peak_memory().
  std::size_t cached_bytes = 0;  ///< Freed blocks that are kept for reuse, at their full size.
};

/// The value of memory_limit() when there is none, which is the default.
inline constexpr std::size_t no_memory_limit = SIZE_MAX;

/// The current figures.
MemoryStats memory_stats();
/// The same for any device.
MemoryStats memory_stats(Device device);

/// Sets the peak to the bytes that are live now.
void reset_peak_memory();
/// The same for any device.
void reset_peak_memory(Device device);

/// Returns the cached blocks of every device to the system.
void release_cached_memory();

/// Makes any allocation that would take `live_bytes` over `bytes` throw OutOfMemory.
void set_memory_limit(std::size_t bytes);
/// The same for any device.
void set_memory_limit(std::size_t bytes, Device device);

/// The limit on `live_bytes`.
std::size_t memory_limit();
/// The same for any device.
std::size_t memory_limit(Device device);

/// Bounds `cached_bytes`. The default is 512 MiB on the CPU, and an eighth of a GPU's memory.
void set_cache_limit(std::size_t bytes);
/// The same for any device.
void set_cache_limit(std::size_t bytes, Device device);

}  // namespace leangrad
