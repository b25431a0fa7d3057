// What follows the ordinary kernels where zeros absorb. A result without a NaN is already right.
#pragma once

#include <cstdint>
#include <functional>

#include "cpu/kernel_table.hpp"
#include "leangrad/core/dtype.hpp"

namespace leangrad::detail {

/// Whether some contiguous rows sum to NaN, as they do if they hold one.
bool may_have_nan(DType dtype, const void* data, std::int64_t rows, std::int64_t columns,
                  std::int64_t row_stride);

/// Replaces each NaN in a sum of products, which share their `out`, with the sum of its mul0 terms.
template <class T>
void redo_with_mul0(std::int64_t products, const std::function<Product(std::int64_t)>& product_at);

}  // namespace leangrad::detail
