#pragma once

namespace leangrad::detail {

/// `index` if it is in [0, size), and otherwise the last index.
constexpr long long clamped_index(long long index, long long size) {
  return static_cast<unsigned long long>(index) < static_cast<unsigned long long>(size) ? index
                                                                                        : size - 1;
}

}  // namespace leangrad::detail
