/// @file
/// Diagonals and triangles. Diagonal 0 is the main one, and positive ones lie above it.
#pragma once

#include <cstdint>

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// Zeros what is above a diagonal of the last two axes, even if it is NaN.
Tensor tril(const Tensor& x, std::int64_t diagonal = 0);

/// Zeros what is below a diagonal of the last two axes, even if it is NaN.
Tensor triu(const Tensor& x, std::int64_t diagonal = 0);

/// A view of one diagonal of two axes. They are dropped, and the diagonal becomes the last axis.
Tensor diagonal(const Tensor& x, std::int64_t offset = 0, std::int64_t row_axis = 0,
                std::int64_t column_axis = 1);

/// The square matrix with a vector on one diagonal, or else that diagonal of a matrix.
Tensor diag(const Tensor& x, std::int64_t offset = 0);

}  // namespace leangrad
