// A merge sort of positions in which every element finds its own rank, so no thread waits for
// another. A run keeps only as many as are wanted, which makes it serve topk and argmax too.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cuda/device/arrays.hpp"

namespace leangrad::detail::gpu {

/// The sorted positions of each `span` elements of each fiber.
struct Runs {
  Index* positions;
  Index span;
  Index kept;       // Of a full run.
  Index per_fiber;  // The last run may keep fewer.

  Index size_of(Index run) const { return std::min(kept, per_fiber - run * kept); }
};

struct SortKeys {
  enum Operand : std::uint8_t { in_x, in_out };

  Array x;
  Fibers<2> fibers;
  bool descending, nan_first;

  /// Unsigned integers in the wanted order.
  std::uint64_t at(Index start, Index t) const {
    constexpr std::uint64_t sign = std::uint64_t{1} << 63U;
    std::uint64_t key = 0;
    if (x.is_real()) {
      const double value = x.real_at(start + t * fibers.steps[in_x]) + 0.0;  // -0 becomes 0.
      if (std::isnan(value)) return nan_first ? 0 : ~std::uint64_t{0};
      std::memcpy(&key, &value, sizeof key);
      key = (key & sign) != 0 ? ~key : key | sign;
    } else {
      key = x.bits_at(start + t * fibers.steps[in_x]) ^ sign;
    }
    return descending ? ~key : key;
  }

  bool precedes(Index start, Index other, std::uint64_t key, Index t) const {
    const std::uint64_t others = at(start, other);
    return others < key || (others == key && other < t);
  }

  /// A run that spans its fiber is the result, which has strides of its own.
  void place(const Runs& to, Index fiber, Index t, Index rank) const {
    if (rank >= to.kept) return;
    const Index slot = to.span >= fibers.length
                           ? fibers.locate(fiber)[in_out] + rank * fibers.steps[in_out]
                           : fiber * to.per_fiber + t / to.span * to.kept + rank;
    store(to.positions + slot, t);
  }
};

struct SortShortRuns {
  static constexpr const char* name = "SortShortRuns";
  SortKeys keys;
  Runs to;

  void operator()(Index i) const {
    const Index fiber = i / keys.fibers.length;
    const Index t = i % keys.fibers.length;
    const Index start = keys.fibers.locate(fiber)[SortKeys::in_x];
    const std::uint64_t key = keys.at(start, t);
    const Index first = t - t % to.span;
    const Index end = std::min(first + to.span, keys.fibers.length);
    Index rank = 0;
    for (Index other = first; other < end && rank < to.kept; ++other)
      rank += keys.precedes(start, other, key, t) ? 1 : 0;
    keys.place(to, fiber, t, rank);
  }
};

struct MergeRuns {
  static constexpr const char* name = "MergeRuns";
  SortKeys keys;
  Runs from, to;

  void operator()(Index i) const {
    const Index fiber = i / from.per_fiber;
    const Index slot = i % from.per_fiber;
    const Index t = load(from.positions + i);
    const Index start = keys.fibers.locate(fiber)[SortKeys::in_x];
    const std::uint64_t key = keys.at(start, t);

    const Index sibling = slot / from.kept ^ 1;
    const Index others = fiber * from.per_fiber + sibling * from.kept;
    Index low = 0;
    for (Index high = from.size_of(sibling); low < high;) {
      const Index middle = (low + high) / 2;
      if (keys.precedes(start, load(from.positions + others + middle), key, t)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    keys.place(to, fiber, t, slot % from.kept + low);
  }
};

}  // namespace leangrad::detail::gpu
