/// @file
/// A number for each node of a stream, of which a sweep holds only a window. Nothing here is
/// public.
///
/// The first nodes, the *head*, have one block, which is all that a short stream needs. Later ones
/// lie in pages, which are taken when a sweep first refers to them and freed when it has passed.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "leangrad/scalar/stream.hpp"

namespace leangrad::detail {

inline constexpr std::uint32_t page_nodes = 512;

/// How many of some nodes the head has. It fits any second-level cache.
constexpr std::uint32_t head_nodes_of(std::uint32_t nodes, std::size_t number_bytes) {
  const std::size_t most = (std::size_t{512} << 10) / (page_nodes * number_bytes) * page_nodes;
  return nodes < most ? nodes : static_cast<std::uint32_t>(most);
}

/// The table of Pages, whatever their type.
class PageTable {
 public:
  PageTable(const char* operation, std::size_t number_bytes, std::uint32_t nodes);
  PageTable(const PageTable&) = delete;
  PageTable& operator=(const PageTable&) = delete;

  /// Makes room for more nodes.
  void cover(std::uint32_t nodes);
  /// Frees the pages that start in `[begin, end)`.
  void release(std::uint32_t begin, std::uint32_t end) noexcept;
  /// Makes those numbers zero, if all after them are.
  void clear(std::uint32_t begin, std::uint32_t end) noexcept;

  /// For the first `nodes`, a bit for each lane whose result depends on it, even with an adjoint of
  /// zero. Only a stream that asks for uses has them.
  std::span<std::uint8_t> uses(std::size_t nodes) {
    if (uses_.size() < nodes) uses_.resize(nodes);
    return uses_;
  }

  std::uint32_t head_nodes() const { return head_nodes_; }
  std::size_t bytes() const { return (head_nodes_ + storage_.size() * page_nodes) * number_bytes_; }

 protected:
  /// One more than the address that node 0 would have if a page reached back to it. So a look-up is
  /// one sum, and no page is taken for an absent one.
  using Origin = std::uintptr_t;
  static constexpr Origin absent = 0;

  /// Gives a page, whose numbers are zero if `clears`, or else keeps the failure.
  Origin acquire(std::size_t page, bool clears) noexcept;

  std::byte* head_;
  std::vector<Origin> table_;  // It is empty while the head has all the nodes.

 private:
  void grow_head(std::uint32_t nodes);
  std::byte* address_of(std::size_t node) const;
  void give_back(void* page) noexcept;

  const char* operation_;
  std::size_t number_bytes_;
  std::uint32_t head_nodes_ = 0;
  Tensor head_block_;
  void* free_ = nullptr;  // Each free page starts with a pointer to the next.
  std::vector<Tensor> storage_;
  std::vector<std::uint8_t> uses_;
  alignas(64) std::array<std::byte, 4096> short_head_;
};

/// What a sweep carries for several directions.
using Block = Lanes<double, 8>;
inline constexpr std::size_t most_blocks = 4;

template <class A>
inline constexpr std::size_t lanes_in = 1;
template <std::size_t Width>
inline constexpr std::size_t lanes_in<Lanes<double, Width>> = Width;

/// Each node has one `A`, or up to `most_blocks` if that has lanes. They start as zero.
template <class A>
class Pages : public PageTable {
 public:
  static constexpr std::size_t block_lanes = lanes_in<A>;

  explicit Pages(const char* operation, std::uint32_t nodes = 0, std::size_t blocks = 1)
      : PageTable(operation, blocks * sizeof(A), nodes), blocks_(blocks) {}

  LEANGRAD_INLINE std::size_t blocks() const { return block_lanes > 1 ? blocks_ : 1; }
  std::size_t lanes() const { return blocks() * block_lanes; }

  /// Direction `k` of a node, given its first `A`.
  LEANGRAD_INLINE static auto& lane(A& first, [[maybe_unused]] std::size_t k) {
    if constexpr (block_lanes > 1) {
      return (&first)[k / block_lanes][k % block_lanes];
    } else {
      return first;
    }
  }

  /// Finds a number by twice its node's index, as statements give that. It holds its own pointers,
  /// which no store to a number can change.
  template <bool IsInHead>
  class Finder {
   public:
    explicit Finder(Pages& pages)
        : pages_(pages), head_(pages.head_), table_(pages.table_.data()), blocks_(pages.blocks()) {}

    LEANGRAD_INLINE A& operator()(std::size_t twice) const {
      const std::size_t offset = twice * (blocks_ * sizeof(A) / 2);
      if constexpr (IsInHead) return *reinterpret_cast<A*>(head_ + offset);
      const std::size_t page = twice / (2 * page_nodes);
      Origin origin = table_[page];
      if (origin == absent) [[unlikely]] {
        origin = pages_.acquire(page, true);
        if (origin == absent) throw_stream_failure();
      }
      return *reinterpret_cast<A*>(origin - 1 + offset);  // NOLINT(performance-no-int-to-ptr)
    }

   private:
    Pages& pages_;
    std::byte* head_;
    const Origin* table_;
    std::size_t blocks_;
  };

  LEANGRAD_INLINE A& operator[](std::size_t node) {
    return node < head_nodes() ? Finder<true>(*this)(2 * node) : Finder<false>(*this)(2 * node);
  }

  /// The first of the numbers up to the end of a page, which will all be written before being read.
  A& to_overwrite_from(std::size_t node) {
    const bool is_whole_page = node >= head_nodes() && node % page_nodes == 0;
    if (is_whole_page && acquire(node / page_nodes, false) == absent) throw_stream_failure();
    return (*this)[node];
  }

 private:
  std::size_t blocks_;
};

}  // namespace leangrad::detail
