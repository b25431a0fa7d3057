// What blocks cost on the host's heap, for the reports.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "leangrad/core/shape.hpp"

namespace leangrad::detail {

/// What malloc takes for a request: a word for its size, in units of 16 bytes, and at least 32.
/// That is exact for glibc, and close for others.
constexpr std::size_t malloc_bytes(std::size_t bytes) {
  return bytes == 0 ? 0 : std::max<std::size_t>((bytes + sizeof(std::size_t) + 15) / 16 * 16, 32);
}

template <class T>
std::size_t list_bytes(const std::vector<T>& list) {
  return malloc_bytes(std::span(list.data(), list.capacity()).size_bytes());
}

/// An object from make_shared, with its counts.
template <class T>
inline constexpr std::size_t shared_bytes = malloc_bytes(2 * sizeof(void*) + sizeof(T));

/// The heap block of a shape or a string. A short one has its items within itself.
template <class T>
std::size_t outside_bytes(const T& object, const void* items, std::size_t bytes) {
  const std::less<const void*> is_before;
  return is_before(items, &object) || !is_before(items, &object + 1) ? malloc_bytes(bytes) : 0;
}

inline std::size_t outside_bytes(const Shape& shape) {
  return outside_bytes(shape, shape.begin(), max_rank * sizeof(std::int64_t));
}

/// What a buffer of the host's allocator takes beyond the `bytes` that were asked for.
std::size_t host_buffer_overhead(std::size_t bytes);

}  // namespace leangrad::detail
