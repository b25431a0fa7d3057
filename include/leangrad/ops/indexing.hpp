/// @file
/// Reading and adding at positions that are data.
///
/// Indices are i64 tensors. One that is negative or too large throws ShapeError, which names it.
#pragma once

#include <cstdint>

#include "leangrad/core/operand.hpp"

namespace leangrad {

/// The given indices of one axis. `index` has rank 1, or rank 0 for one index.
Tensor index_select(const Tensor& x, std::int64_t axis, const Tensor& index);

/// For axis 1, `result[i][j] = x[i][index[i][j]]`. `index` has the rank of `x`, and is no larger
/// along the other axes.
Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index);

/// For axis 1, a copy of `x` after `x[i][index[i][j]] += source[i][j]`. `index` has the rank of
/// both, and is no larger than `source`, nor than `x` along the other axes.
Tensor scatter_add(const Tensor& x, std::int64_t axis, const Tensor& index, const Operand& source);

/// For axis 0, a copy of `x` after `x[index[i]] += source[i]`. `index` is as for index_select().
Tensor index_add(const Tensor& x, std::int64_t axis, const Tensor& index, const Operand& source);

/// The elements where the boolean `mask`, which broadcasts with `x`, is true, in row-major order.
Tensor masked_select(const Tensor& x, const Tensor& mask);

/// An i64 tensor with one more axis, which is 1 at each index and 0 elsewhere.
/// By default there is one class more than the largest index.
Tensor one_hot(const Tensor& index, std::int64_t num_classes = -1);

}  // namespace leangrad
