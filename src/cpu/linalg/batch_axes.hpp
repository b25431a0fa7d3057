// Walks the batch axes of several arrays together.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/small_vector.hpp"

namespace leangrad::detail {

template <std::size_t Arrays>
class BatchAxes {
 public:
  using Offsets = std::array<std::int64_t, Arrays>;

  void add(std::int64_t size, const Offsets& strides) {
    if (size != 1) axes_.push_back({size, strides});
    count_ *= size;
  }

  std::int64_t count() const { return count_; }

  /// `offsets`, moved on to the member at a row-major position.
  Offsets locate(std::int64_t position, Offsets offsets = {}) const {
    for (std::size_t k = axes_.size(); k-- > 0;) {
      const std::int64_t index = k == 0 ? position : position % axes_[k].size;
      if (k > 0) position /= axes_[k].size;
      for (std::size_t i = 0; i < Arrays; ++i) offsets[i] += index * axes_[k].strides[i];
    }
    return offsets;
  }

 private:
  struct Axis {
    std::int64_t size;
    Offsets strides;
  };
  SmallVector<Axis, 4> axes_;
  std::int64_t count_ = 1;
};

}  // namespace leangrad::detail
