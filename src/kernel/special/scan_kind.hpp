#pragma once

#include <cstdint>

namespace leangrad::detail {

/// What a scan computes. Both backends compile this file.
enum class ScanKind : std::uint8_t {
  sum,
  product,  // It carries an exponent, so it leaves the range only where its result does.
  log_sum_exp,
  linear,  // y[t] = x[t] + mul0(link, y[previous t]), with one link between each two neighbours.
  last_product,  // The last of the products alone: the result has size 1 along the axis.
  // floor(log2(|product|)), of the elements that are finite and not zero. A fiber whose products
  // are all far from the ends of the range may get zeros instead.
  exponent,
};

}  // namespace leangrad::detail
