#include "core/memory/allocator.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/memory/block_cache.hpp"
#include "core/memory/holders.hpp"

namespace leangrad::detail {

Allocator::Allocator(MemorySource& source, Device device, const Caching& caching)
    : source_(source),
      device_(device),
      caching_(caching),
      cache_(std::make_unique<BlockCache>(source, caching.limit)) {}

Allocator::~Allocator() = default;

std::size_t Allocator::reserve(const char* operation, std::size_t bytes) {
  const std::size_t limit = limit_.load(std::memory_order_relaxed);
  std::size_t live = live_.load(std::memory_order_relaxed);
  do {
    if (bytes > limit - std::min(live, limit)) {
      fail<OutOfMemory>(operation, "asked for ", bytes, " bytes with ", live,
                        " live, over the memory limit of ", limit, LargestHolders{device_});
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
  note_uncached_allocation();
}

// These age the cache too, but only one in many pays for its lock.
void Allocator::note_uncached_allocation() noexcept {
  constexpr std::size_t batch = 256;
  constinit thread_local std::size_t count = 0;
  if (++count % batch != 0) return;
  const std::lock_guard lock(cache_mutex_);
  cache_->pass_time(batch);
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
                      " live", LargestHolders{device_});
  }
  fail<OutOfMemory>(operation, "the system refused ", bytes, " bytes with ", live_.load(), " live",
                    LargestHolders{device_});
}

std::size_t Allocator::capacity_for(std::size_t bytes) const noexcept {
  return is_cached(bytes) ? BlockCache::capacity_for(bytes) : bytes;
}

void* Allocator::allocate(const char* operation, std::size_t bytes) {
  const std::size_t live = reserve(operation, bytes);
  void* block = nullptr;
  {
    const std::lock_guard lock(cache_mutex_);
    if (is_cached(bytes)) block = cache_->take(bytes);
    cache_->shrink_to(cache_room());
  }
  if (block == nullptr) {
    block = from_source(operation, bytes,
                        [&] { return source_.acquire(operation, capacity_for(bytes)); });
    const std::lock_guard lock(cache_mutex_);
    is_cached(bytes) ? cache_->note_use(bytes) : cache_->pass_time(1);
  }
  raise_peak(live);
  return block;
}

void Allocator::free(void* block, std::size_t bytes) noexcept {
  refund(bytes);
  if (!is_cached(bytes)) return source_.release(block, bytes);
  const std::lock_guard lock(cache_mutex_);
  cache_->give_back(block, bytes, cache_room());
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
  return limit - std::min(live_.load(std::memory_order_relaxed), limit);
}

MemoryStats Allocator::stats() const {
  const std::lock_guard lock(cache_mutex_);
  return {.live_bytes = live_, .peak_bytes = peak_, .cached_bytes = cache_->cached_bytes()};
}

void Allocator::set_limit(std::size_t bytes) {
  const std::lock_guard lock(cache_mutex_);
  limit_ = bytes;
  cache_->shrink_to(cache_room());
  source_.trim();
}

void Allocator::set_cache_limit(std::optional<std::size_t> bytes) {
  const std::lock_guard lock(cache_mutex_);
  cache_->set_limit(bytes);
  cache_->shrink_to(cache_room());
  source_.trim();
}

void Allocator::release_cache() {
  const std::lock_guard lock(cache_mutex_);
  cache_->clear();
}

}  // namespace leangrad::detail
