// The freed blocks of one device, kept for reuse.
//
// A request gets a block of its own size class, so a loop runs without asking the source if each
// class keeps as many blocks as were in use at once. Their total is the working set. By default the
// cache keeps the recent working set, if that is at most twice the recent peak. If it is more, as
// when sizes keep changing, the blocks in use and in the cache stay under that peak, and a class
// that has no block borrows a larger one.
//
// What is recent is measured in allocations and not in seconds, so a run can be repeated exactly.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/memory/allocator.hpp"

namespace leangrad::detail {

/// Its allocator locks it.
class BlockCache {
 public:
  BlockCache(MemorySource& source, std::size_t default_limit)
      : source_(source), default_limit_(default_limit) {}

  /// The size of the block that serves a request. It is at most an eighth more.
  static std::size_t capacity_for(std::size_t bytes);

  std::size_t cached_bytes() const { return cached_; }

  /// A cached block. If there is none, it makes room for one from the source, and gives null.
  void* take(std::size_t bytes) noexcept;
  /// Notes that a block has come into use. take() does so for those that it gives.
  void note_use(std::size_t bytes) noexcept;
  /// Takes a block out of use, and keeps it if the cache then holds at most `room` bytes.
  void give_back(void* block, std::size_t bytes, std::size_t room) noexcept;
  /// Notes allocations that needed no block, and drops the blocks that have gone unused for long.
  void pass_time(std::size_t allocations) noexcept;

  /// With a limit it keeps whatever fits, for any length of time. With none it follows use.
  void set_limit(std::optional<std::size_t> bytes) noexcept { limit_ = bytes; }
  /// Drops blocks, the largest first, until it is within its limit and `room`.
  void shrink_to(std::size_t room) noexcept;
  /// Drops every block, and forgets the past.
  void clear() noexcept;

 private:
  /// The most that was in use during one period.
  struct Demand {
    std::size_t blocks = 0;  // Of one class.
    std::size_t peak = 0;    // The bytes of all classes, whenever it gave out a block.
    std::uint64_t start = 0;
  };

  /// It remembers the current period and the one before.
  struct SizeClass {
    std::vector<void*> free;
    std::size_t in_use = 0;
    std::uint64_t last_use = 0;
    Demand current, previous;
    std::optional<std::uint64_t> forgotten;  // The start of a period whose demand has since fallen.
    std::uint64_t period = 0;                // If it has learnt to wait longer than usual.

    std::size_t recent_blocks() const { return std::max(current.blocks, previous.blocks); }
  };

  std::uint64_t usual_period() const noexcept;
  /// The most that may stay cached beside one more block of this class.
  std::size_t room_beside(std::size_t size_class) const noexcept;
  void* borrow(std::size_t size_class) noexcept;
  void drop_stalest() noexcept;
  void end_periods() noexcept;
  void drop_one(std::size_t size_class) noexcept;

  MemorySource& source_;
  std::size_t default_limit_;
  std::optional<std::size_t> limit_;

  std::array<SizeClass, std::size_t{64} * 8> classes_;
  std::size_t class_count_ = 0;  // No later class has been used.
  std::size_t cached_ = 0;
  std::size_t in_use_ = 0;  // As if each block were of the class that asked for it.
  std::unordered_map<void*, std::size_t> lenders_;  // The class of each borrowed block.
  std::size_t borrowed_excess_ = 0;
  std::size_t working_set_ = 0;
  std::size_t recent_peak_ = 0;
  std::uint64_t now_ = 0;
  std::uint64_t next_review_ = 0;
};

}  // namespace leangrad::detail
