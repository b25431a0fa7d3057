// The host's memory, and the public functions that count and limit it.
#include "leangrad/core/memory.hpp"

#include <cstdint>
#include <new>

#include <sys/mman.h>

#include "core/allocator.hpp"
#include "core/fail.hpp"
#include "core/pool.hpp"

namespace leangrad {
namespace detail {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;
constexpr std::align_val_t cache_line{64};

bool is_mapped(std::size_t bytes) { return bytes >= 2 * huge_page; }

// Huge pages cut the cost of first touching a large block several times over.
void* map_huge_pages(std::size_t bytes) noexcept {
  void* mapping =
      mmap(nullptr, bytes + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const std::size_t head = -reinterpret_cast<std::uintptr_t>(mapping) % huge_page;
  std::byte* block = static_cast<std::byte*>(mapping) + head;
  if (head != 0) munmap(mapping, head);
  munmap(block + bytes, huge_page - head);
#ifdef MADV_HUGEPAGE
  madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

void* acquire(std::size_t bytes) noexcept {
  return is_mapped(bytes) ? map_huge_pages(bytes) : ::operator new(bytes, cache_line, std::nothrow);
}

void release(void* block, std::size_t bytes) noexcept {
  if (is_mapped(bytes)) {
    munmap(block, bytes);
  } else {
    ::operator delete(block, cache_line);
  }
}

}  // namespace

Allocator& host_allocator() {
  static auto* const allocator = new Allocator({acquire, release});
  return *allocator;
}

void require_available(const char* operation, Device device) {
  if (device != cpu()) {
    fail<DeviceError>(operation,
                      "only the cpu is available, because there is no CUDA backend; got ", device);
  }
}

}  // namespace detail

MemoryStats memory_stats() { return detail::host_allocator().stats(); }

void reset_peak_memory() { detail::host_allocator().reset_peak(); }

void release_cached_memory() {
  detail::host_allocator().release_cache();
  detail::Pool::release();
}

void set_memory_limit(std::size_t bytes) { detail::host_allocator().set_limit(bytes); }

std::size_t memory_limit() { return detail::host_allocator().limit(); }

void set_cache_limit(std::size_t bytes) { detail::host_allocator().set_cache_limit(bytes); }

}  // namespace leangrad
