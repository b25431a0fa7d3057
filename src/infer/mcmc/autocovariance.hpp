#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace leangrad::detail {

/// For each lag under `length`, the sum of x[t] x[t + lag] over all chains, in time n log n.
/// `chains` holds an even number of them, one after another.
std::vector<double> lagged_products(std::span<const double> chains, std::size_t length);

}  // namespace leangrad::detail
