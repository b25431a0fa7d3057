/// @file
/// Counting and limiting the storage of tensors. The figures cover all threads.
#pragma once

#include <cstddef>
#include <cstdint>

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

/// Sets the peak to the bytes that are live now.
void reset_peak_memory();

/// Returns the cached blocks to the system.
void release_cached_memory();

/// Makes any allocation that would take `live_bytes` over `bytes` throw OutOfMemory.
void set_memory_limit(std::size_t bytes);

/// The limit on `live_bytes`.
std::size_t memory_limit();

/// Bounds `cached_bytes`. The default is 512 MiB.
void set_cache_limit(std::size_t bytes);

}  // namespace leangrad
