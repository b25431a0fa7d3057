/// @file
/// Reading and adding at positions that a tensor gives.
///
/// Indices are i64 tensors, and any other dtype throws TypeError. They may repeat, and then their
/// gradients add up. An index that is negative or too large throws ShapeError, which names it.
/// @code
/// const lg::Tensor effects = lg::tensor({0.1, 0.2, 0.3});
/// const lg::Tensor group = lg::tensor(std::vector<int>{2, 0, 2, 1});
/// lg::Tensor by_row = lg::index_select(effects, 0, group);         // 0.3, 0.1, 0.3, 0.2
/// lg::Tensor counts = lg::index_add(lg::zeros(3), 0, group, 1.0);  // 1, 1, 2
/// @endcode
#pragma once

#include <cstdint>

#include "leangrad/core/operand.hpp"

namespace leangrad {

/// Copies the chosen slices of one axis: for axis 0, `result[i] = x[index[i]]`.
/// @param x Of rank 1 or more. The result has the same rank.
/// @param axis In the result, its size is the number of indices.
/// @param index An i64 vector, or one index of rank 0.
/// @throws ShapeError If an index is negative or too large, or `index` has a higher rank.
/// @throws TypeError If `index` is not i64.
Tensor index_select(const Tensor& x, std::int64_t axis, const Tensor& index);

/// Picks one element for each index: for axis 1, `result[i][j] = x[i][index[i][j]]`.
/// @param x Of the same rank as `index`, and at least as large along every axis but `axis`.
/// @param axis The axis that the indices count along.
/// @param index In i64. The result has its shape.
/// @throws ShapeError If an index is negative or too large, or the shapes do not fit.
/// @throws TypeError If `index` is not i64.
Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index);

/// The transpose of gather(): for axis 1, a copy of `x` after `x[i][index[i][j]] += source[i][j]`.
/// @param x The starting values, which do not change.
/// @param axis The axis that the indices count along.
/// @param index In i64, of the rank of `x`, and no larger than it along the other axes. Terms with
///   the same index add up.
/// @param source A number, or a tensor of that rank that is at least as large as `index`.
/// @throws ShapeError If an index is negative or too large, or the shapes do not fit.
/// @throws TypeError If `index` is not i64.
Tensor scatter_add(const Tensor& x, std::int64_t axis, const Tensor& index, const Operand& source);

/// The transpose of index_select(): for axis 0, a copy of `x` after `x[index[i]] += source[i]`.
/// @param x The starting values, which do not change.
/// @param axis The axis that the indices count along.
/// @param index An i64 vector, or one index of rank 0. Slices with the same index add up.
/// @param source A number, or a tensor of the shape that index_select() would give.
/// @throws ShapeError If an index is negative or too large, or the shapes do not fit.
/// @throws TypeError If `index` is not i64.
Tensor index_add(const Tensor& x, std::int64_t axis, const Tensor& index, const Operand& source);

/// A vector of the elements where `mask` is true, in row-major order. It saves the mask as bits.
///
/// Its length depends on the mask's elements, so in a compiled function the mask must not depend on
/// the arguments. where() has no such limit.
/// @throws TypeError If `mask` is not boolean.
/// @throws ShapeError If it does not broadcast with `x`.
Tensor masked_select(const Tensor& x, const Tensor& mask);

/// An i64 tensor with a new last axis, which is 1 at each index and 0 elsewhere.
/// @param index In i64, of any shape.
/// @param num_classes The size of the new axis. -1 means one more than the largest index.
/// @throws ShapeError If an index is negative or too large, or there would be no class.
/// @throws TypeError If `index` is not i64.
Tensor one_hot(const Tensor& index, std::int64_t num_classes = -1);

}  // namespace leangrad
