/// @file
/// Diagonals and triangles. Diagonal 0 is the main one, and positive ones lie above it.
#pragma once

#include <cstdint>

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// The lower triangle of each matrix, with zeros above it, even in place of NaN.
/// @param x Of shape `[..., m, n]`.
/// @param diagonal The highest diagonal to keep: 0 is the main one, and -1 leaves that out.
/// @throws ShapeError If the rank is below 2.
Tensor tril(const Tensor& x, std::int64_t diagonal = 0);

/// The upper triangle of each matrix, with zeros below it, even in place of NaN.
/// @param x Of shape `[..., m, n]`.
/// @param diagonal The lowest diagonal to keep: 0 is the main one, and 1 leaves that out.
/// @throws ShapeError If the rank is below 2.
Tensor triu(const Tensor& x, std::int64_t diagonal = 0);

/// A view of the elements `x[i, i + offset]` of two axes. Those axes are dropped, and the diagonal
/// becomes the last axis.
/// @param x Of rank 2 or more.
/// @param offset Positive above the main diagonal. Beyond a corner, the result is empty.
/// @param row_axis,column_axis By default the first two, as in NumPy. For a batch of matrices, pass
///   -2 and -1.
/// @throws ShapeError If the rank is below 2, or the axes are equal or out of range.
Tensor diagonal(const Tensor& x, std::int64_t offset = 0, std::int64_t row_axis = 0,
                std::int64_t column_axis = 1);

/// For a vector, the square matrix that has it on one diagonal. For a matrix, that diagonal().
/// @throws ShapeError If the rank is neither 1 nor 2.
Tensor diag(const Tensor& x, std::int64_t offset = 0);

}  // namespace leangrad
