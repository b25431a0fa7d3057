/// @file
/// Counting and limiting the storage of tensors.
///
/// The figures cover all threads, and each device has its own. A function that is given no device
/// takes the default one. To measure the peak of some work:
/// @code
/// lg::reset_peak_memory();
/// const std::size_t before = lg::memory_stats().live_bytes;
/// lg::exp(lg::ones(1000));
/// const std::size_t extra = lg::memory_stats().peak_bytes - before;
/// @endcode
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

/// The live, peak and cached bytes of the default device, over all threads.
MemoryStats memory_stats();
/// The live, peak and cached bytes of one device.
MemoryStats memory_stats(Device device);

/// Sets the default device's peak to the bytes that are live now.
void reset_peak_memory();
/// Sets one device's peak to the bytes that are live now.
void reset_peak_memory(Device device);

/// Returns the cached blocks of every device to the system.
void release_cached_memory();

/// Limits the live storage of the default device. An allocation that would pass the limit then
/// throws OutOfMemory.
/// @param bytes The most for MemoryStats::live_bytes. #no_memory_limit lifts the limit.
void set_memory_limit(std::size_t bytes);
/// Limits the live storage of one device.
void set_memory_limit(std::size_t bytes, Device device);

/// What set_memory_limit() last set for the default device, or else #no_memory_limit.
std::size_t memory_limit();
/// The limit on the live storage of one device.
std::size_t memory_limit(Device device);

/// Gives the default device's cache of freed blocks a fixed limit, under which it keeps them all.
///
/// Without one, the cache follows use. Live and cached bytes together stay under the recent peak,
/// or twice that if the cache can then serve all recent work, and blocks that go unused are
/// returned. It then holds at most 512 MiB on the CPU, and an eighth of a GPU's memory.
/// @param bytes The most for MemoryStats::cached_bytes.
void set_cache_limit(std::size_t bytes);
/// Limits the freed blocks that one device keeps for reuse.
void set_cache_limit(std::size_t bytes, Device device);

/// Undoes set_cache_limit() on the default device, so that its cache follows use again.
void reset_cache_limit();
/// Undoes set_cache_limit() on one device.
void reset_cache_limit(Device device);

}  // namespace leangrad
