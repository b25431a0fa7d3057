// The memory that the block executor works in, and the memory that it fetches ahead.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <span>

#include "core/small_vector.hpp"
#include "cpu/pointwise/cell.hpp"

namespace leangrad::detail {

/// Numbered blocks. Each gets its place when it is first used, on the stack while that lasts.
class ScratchBlocks {
 public:
  ScratchBlocks(std::size_t count, std::size_t block_bytes)
      : places_(count), lines_each_(block_bytes / sizeof(CacheLine) + stagger_lines) {}

  void* operator[](std::size_t block) {
    if (places_[block] == nullptr) places_[block] = next_place();
    return places_[block];
  }

  /// After this, no use of a block can fail.
  void reserve() {
    if (spilled_ || places_.size() <= on_stack()) return;
    spilled_ =
        std::make_unique_for_overwrite<CacheLine[]>((places_.size() - on_stack()) * lines_each_);
  }

 private:
  // Blocks are staggered, so that a store to one does not seem to alias a load from the next.
  static constexpr std::size_t stagger_lines = 1;
  static constexpr std::size_t lines_on_stack = 640;

  std::size_t on_stack() const { return lines_on_stack / lines_each_; }

  CacheLine* next_place() {
    if (used_ < on_stack()) return stack_.data() + used_++ * lines_each_;
    reserve();
    return spilled_.get() + (used_++ - on_stack()) * lines_each_;
  }

  SmallVector<CacheLine*, 64> places_;
  std::size_t lines_each_;
  std::size_t used_ = 0;
  std::unique_ptr<CacheLine[]> spilled_;
  std::array<CacheLine, lines_on_stack> stack_;
};

/// Shares out the memory of the next block among the passes over this one.
class Prefetcher {
 public:
  /// After this nothing can fail, if each block adds at most `operands` parts.
  explicit Prefetcher(std::size_t operands) { parts_.reserve(operands); }

  void restart(std::size_t bytes_per_pass) {
    share_ = bytes_per_pass;
    parts_.clear();
    taken_ = 0;
  }
  void add(const std::byte* start, std::size_t bytes) { parts_.emplace_back(start, bytes); }
  const void* next(const void* otherwise) {
    if (taken_ == parts_.size()) return otherwise;
    std::span<const std::byte>& rest = parts_[taken_];
    const void* start = rest.data();
    rest = rest.subspan(std::min(share_, rest.size()));
    if (rest.empty()) ++taken_;
    return start;
  }

 private:
  SmallVector<std::span<const std::byte>, 16> parts_;
  std::size_t share_ = 0;
  std::size_t taken_ = 0;
};

}  // namespace leangrad::detail
