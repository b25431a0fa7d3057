#include "core/memory/allocator.hpp"

#include <algorithm>
#include <bit>
#include <new>

#include "core/fail.hpp"

namespace leangrad::detail {
namespace {

// Eight size classes to each power of two, so rounding up wastes at most an eighth.
std::size_t class_of(std::size_t bytes) {
  const std::size_t last = std::max<std::size_t>(bytes, 64) - 1;
  const auto shift = static_cast<std::size_t>(std::bit_width(last)) - 4;
  return shift * 8 + ((last >> shift) - 8);
}

std::size_t bytes_of(std::size_t size_class) { return (size_class % 8 + 9) << (size_class / 8); }

}  // namespace

std::size_t Allocator::reserve(const char* operation, std::size_t bytes) {
  const std::size_t limit = limit_.load(std::memory_order_relaxed);
  std::size_t live = live_.load(std::memory_order_relaxed);
  do {
    if (bytes > limit - std::min(live, limit)) {
      fail<OutOfMemory>(operation, "asked for ", bytes, " bytes with ", live,
                        " live, over the memory limit of ", limit);
    }
  } while (!live_.compare_exchange_weak(live, live + bytes, std::memory_order_relaxed));
  ThreadUsage::took(bytes);
  return live + bytes;
}

void Allocator::raise_peak(std::size_t live) noexcept {
  std::size_t peak = peak_.load(std::memory_order_relaxed);
  while (live > peak && !peak_.compare_exchange_weak(peak, live, std::memory_order_relaxed)) {
  }
}

void Allocator::charge(const char* operation, std::size_t bytes) {
  raise_peak(reserve(operation, bytes));
}

void Allocator::charge_adopted(std::size_t bytes) noexcept {
  ThreadUsage::took(bytes);
  raise_peak(live_.fetch_add(bytes, std::memory_order_relaxed) + bytes);
}

template <class Take>
auto Allocator::from_source(const char* operation, std::size_t bytes, Take take) {
  try {
    if (const auto taken = take()) return taken;
    release_cache();
    if (const auto taken = take()) return taken;
  } catch (...) {
    refund(bytes);
    throw;
  }
  refund(bytes);
  if (device_ != cpu()) {
    fail<OutOfMemory>(operation, device_, " has no room for ", bytes, " bytes with ", live_.load(),
                      " live");
  }
  fail<OutOfMemory>(operation, "the system refused ", bytes, " bytes with ", live_.load(), " live");
}

void* Allocator::allocate(const char* operation, std::size_t bytes) {
  const std::size_t live = reserve(operation, bytes);
  const std::size_t size_class = class_of(bytes);
  const std::size_t capacity = is_cached(bytes) ? bytes_of(size_class) : bytes;

  void* block = nullptr;
  {
    const std::lock_guard lock(cache_mutex_);
    if (std::vector<void*>& blocks = cache_[size_class]; is_cached(bytes) && !blocks.empty()) {
      block = blocks.back();
      blocks.pop_back();
      cached_ -= capacity;
    }
    shrink_cache_to(cache_room());
  }
  if (block == nullptr)
    block = from_source(operation, bytes, [&] { return source_.acquire(operation, capacity); });
  raise_peak(live);
  return block;
}

void Allocator::free(void* block, std::size_t bytes) noexcept {
  refund(bytes);
  if (!is_cached(bytes)) return source_.release(block, bytes);

  const std::size_t size_class = class_of(bytes);
  const std::size_t capacity = bytes_of(size_class);
  const std::lock_guard lock(cache_mutex_);
  const std::size_t room = cache_room();
  if (capacity > room) return source_.release(block, capacity);
  shrink_cache_to(room - capacity);
  try {
    cache_[size_class].push_back(block);
    cached_ += capacity;
  } catch (const std::bad_alloc&) {
    source_.release(block, capacity);
  }
}

void* Allocator::reserve_addresses(const char* operation, std::size_t bytes) {
  void* block = source_.reserve(operation, bytes);
  if (block == nullptr)
    fail<OutOfMemory>(operation, "the system refused ", bytes, " bytes of addresses");
  ThreadUsage::took(bytes);
  return block;
}

void Allocator::commit_reserved(const char* operation, void* block, std::size_t bytes) {
  const std::size_t live = reserve(operation, bytes);
  from_source(operation, bytes, [&] { return source_.commit(operation, block, bytes); });
  raise_peak(live);
  ThreadUsage::freed(bytes);  // Reserving it took them already.
}

void Allocator::release_reserved(void* block, std::size_t bytes, bool is_committed) noexcept {
  is_committed ? refund(bytes) : ThreadUsage::freed(bytes);
  source_.unreserve(block, bytes, is_committed);
}

// Live and cached bytes together stay under the memory limit.
std::size_t Allocator::cache_room() const noexcept {
  const std::size_t limit = limit_.load(std::memory_order_relaxed);
  return std::min(cache_limit_, limit - std::min(live_.load(std::memory_order_relaxed), limit));
}

void Allocator::shrink_cache_to(std::size_t bytes) noexcept {
  for (std::size_t size_class = size_classes - 1; cached_ > bytes;) {
    std::vector<void*>& blocks = cache_[size_class];
    if (blocks.empty()) {
      --size_class;
      continue;
    }
    source_.release(blocks.back(), bytes_of(size_class));
    blocks.pop_back();
    cached_ -= bytes_of(size_class);
  }
}

MemoryStats Allocator::stats() const {
  const std::lock_guard lock(cache_mutex_);
  return {.live_bytes = live_, .peak_bytes = peak_, .cached_bytes = cached_};
}

void Allocator::set_limit(std::size_t bytes) {
  const std::lock_guard lock(cache_mutex_);
  limit_ = bytes;
  shrink_cache_to(cache_room());
}

void Allocator::set_cache_limit(std::size_t bytes) {
  const std::lock_guard lock(cache_mutex_);
  cache_limit_ = bytes;
  shrink_cache_to(cache_room());
}

void Allocator::release_cache() {
  const std::lock_guard lock(cache_mutex_);
  shrink_cache_to(0);
}

}  // namespace leangrad::detail
