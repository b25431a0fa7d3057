// What blocks cost on the host's heap, for the reports.
#pragma once

#include <algorithm>
#include <cstddef>

namespace leangrad::detail {

/// What malloc takes for a request: a word for its size, in units of 16 bytes, and at least 32.
/// That is exact for glibc, and close for others.
constexpr std::size_t malloc_bytes(std::size_t bytes) {
  return bytes == 0 ? 0 : std::max<std::size_t>((bytes + sizeof(std::size_t) + 15) / 16 * 16, 32);
}

/// What a buffer of the host's allocator takes beyond the `bytes` that were asked for.
std::size_t host_buffer_overhead(std::size_t bytes);

}  // namespace leangrad::detail
