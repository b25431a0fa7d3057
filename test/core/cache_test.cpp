// The cache of freed blocks follows use.
#include <algorithm>
#include <deque>
#include <fstream>
#include <random>
#include <utility>
#include <vector>

#include <unistd.h>

#include "core/memory/allocator.hpp"
#include "malloc_figures.hpp"
#include "support.hpp"

namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

/// An allocator whose source only counts, so that gigabytes cost nothing.
class CountedCache final : lg::detail::MemorySource {
 public:
  /// Takes `count` blocks, and then frees them.
  void phase(std::size_t count, std::size_t bytes) {
    std::vector<void*> blocks(count);
    for (void*& block : blocks) block = allocator.allocate("phase", bytes);
    for (void* block : blocks) allocator.free(block, bytes);
  }
  void small_work(int allocations) {
    for (int i = 0; i < allocations; ++i) phase(1, 1000);
  }

  lg::detail::Allocator allocator{*this, lg::cpu(), {0, SIZE_MAX, 512 * mebibyte}};
  std::size_t requests = 0;
  std::size_t held = 0;  // Live and cached.
  std::size_t most_held = 0;

 private:
  void* acquire(const char* /*operation*/, std::size_t bytes) override {
    ++requests;
    most_held = std::max(most_held, held += bytes);
    return &sizes_.emplace_back(bytes);
  }
  void release(void* block, std::size_t bytes) noexcept override {
    BOOST_CHECK_EQUAL(std::exchange(*static_cast<std::size_t*>(block), 0), bytes);
    held -= bytes;
  }
  void* reserve(const char* /*operation*/, std::size_t /*bytes*/) override { return nullptr; }
  bool commit(const char* /*operation*/, void* /*block*/, std::size_t /*bytes*/) override {
    return false;
  }
  void unreserve(void* /*block*/, std::size_t /*bytes*/, bool /*is_committed*/) noexcept override {}

  std::deque<std::size_t> sizes_;  // A block is the address of its size.
};

std::size_t resident_size() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(core_cache, Fixture)

BOOST_AUTO_TEST_CASE(changing_sizes_stay_under_the_peak) {
  for (const unsigned seed : {1, 2, 3}) {
    CountedCache cache;
    std::mt19937 random(seed);
    for (int i = 0; i < 300; ++i) cache.phase(1 + random() % 6, mebibyte + random() % 10'000'000);
    const std::size_t peak = cache.allocator.stats().peak_bytes;
    BOOST_CHECK_LE(cache.held, peak + peak / 8);  // Blocks are rounded up.
    BOOST_CHECK_LE(cache.most_held, 2 * (peak + peak / 8));
    BOOST_CHECK_EQUAL(cache.held, cache.allocator.stats().cached_bytes);
  }
}

BOOST_AUTO_TEST_CASE(batches_of_many_sizes_share_the_largest_blocks) {
  CountedCache cache;
  std::mt19937 random(1);
  cache.phase(8, 8 * mebibyte);
  const auto batches = [&] {
    for (int i = 0; i < 200; ++i) cache.phase(8, 3 * mebibyte + random() % (5 * mebibyte));
  };
  batches();
  const std::size_t requests = cache.requests;
  batches();
  BOOST_CHECK_EQUAL(cache.requests, requests);
  BOOST_CHECK_LE(cache.held, 64 * mebibyte);
}

BOOST_AUTO_TEST_CASE(a_loop_that_fills_and_empties_slowly_is_learnt) {
  for (const int between : {10, 25, 60, 150}) {
    CountedCache cache;
    std::vector<std::size_t> requests;
    for (int turn = 0; turn < 6; ++turn) {
      std::vector<void*> tape(100);
      for (void*& block : tape) {
        block = cache.allocator.allocate("forward", mebibyte / 2);
        cache.small_work(between);
      }
      for (void* block : tape) {
        cache.allocator.free(block, mebibyte / 2);
        cache.small_work(between);
      }
      requests.push_back(cache.requests);
    }
    BOOST_CHECK_EQUAL(requests.back(), requests[2]);
  }
}

BOOST_AUTO_TEST_CASE(a_steady_loop_asks_for_nothing_after_its_first_turn) {
  for (const std::size_t unit : {std::size_t{1000}, mebibyte / 8, 3 * mebibyte}) {
    CountedCache cache;
    std::size_t first_turn = 0;
    for (int turn = 0; turn < 500; ++turn) {
      cache.phase(10, 4 * unit);
      cache.phase(30, unit);
      cache.small_work(5);
      if (turn == 0) first_turn = cache.requests;
    }
    BOOST_CHECK_EQUAL(cache.requests, first_turn);
  }
}

BOOST_AUTO_TEST_CASE(a_loop_with_long_turns_is_learnt_from_its_second) {
  CountedCache cache;
  std::vector<std::size_t> requests;
  for (int turn = 0; turn < 5; ++turn) {
    cache.phase(4, 8 * mebibyte);
    cache.small_work(20'000);
    requests.push_back(cache.requests);
  }
  BOOST_CHECK_EQUAL(requests.back(), requests[1]);
  cache.small_work(100'000);
  BOOST_CHECK_LE(cache.held, 1024);
}

BOOST_AUTO_TEST_CASE(it_shrinks_when_small_work_follows_a_large_phase) {
  CountedCache cache;
  cache.phase(400, mebibyte / 4);
  cache.small_work(1000);
  BOOST_CHECK_GE(cache.held, 100 * mebibyte);
  for (int i = 0; i < 5000; ++i) cache.phase(2, mebibyte / 4);
  BOOST_CHECK_EQUAL(cache.held, mebibyte / 2);
}

BOOST_AUTO_TEST_CASE(a_set_limit_keeps_all_that_fits_until_it_is_reset) {
  CountedCache cache;
  cache.allocator.set_cache_limit(100 * mebibyte);
  for (std::size_t size = 1; size <= 12; ++size) cache.phase(1, size * mebibyte);
  cache.small_work(20'000);
  BOOST_CHECK_EQUAL(cache.held, 78 * mebibyte + 1024);
  cache.phase(1, 32 * mebibyte);
  BOOST_CHECK_LE(cache.held, 100 * mebibyte);
  cache.allocator.set_cache_limit(std::nullopt);
  cache.small_work(20'000);
  BOOST_CHECK_EQUAL(cache.held, 1024);
}

// A block in use lies above the others, where malloc would not return their pages by itself.
BOOST_AUTO_TEST_CASE(the_resident_size_falls_after_work_on_tiny_tensors,
                     CPU_ONLY NEEDS_GLIBC_MALLOC) {
  lg::release_cached_memory();
  Tensors large;
  for (int i = 0; i < 500; ++i) large.push_back(lg::ones(10'000));
  const Tensor last = large.back();
  large.clear();
  const std::size_t resident = resident_size();
  BOOST_CHECK_GT(lg::memory_stats().cached_bytes, 39'000'000);
  for (int i = 0; i < 20'000; ++i) lg::scalar(1.0);
  BOOST_CHECK_EQUAL(lg::memory_stats().cached_bytes, 0);
  BOOST_CHECK_LT(resident_size() + 30'000'000, resident);
}

BOOST_AUTO_TEST_SUITE_END()
