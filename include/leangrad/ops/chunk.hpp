/// @file
/// Cutting a tensor into views along one axis, and joining tensors along one.
///
/// The pullback of a cut holds the shape and type of its input, never its elements. A piece that
/// is not used costs nothing.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// Asks chunk() for pieces of one size, as in `chunk(x, {.size = 3})`.
struct ChunkSize {
  std::int64_t size;  ///< The length of each piece but perhaps the last.
};

/// Pieces of length `ceil(n / count)`, the last smaller.
/// @warning There may be fewer than `count`: 13 cut into 6 gives five pieces, (3, 3, 3, 3, 1).
std::vector<Tensor> chunk(const Tensor& x, std::int64_t count, std::int64_t axis = 0);

/// Pieces of one length, the last smaller.
std::vector<Tensor> chunk(const Tensor& x, ChunkSize size, std::int64_t axis = 0);

/// Pieces of the given lengths, which must add up to the size of the axis.
std::vector<Tensor> chunk(const Tensor& x, const std::vector<std::int64_t>& sizes,
                          std::int64_t axis = 0);

/// The same, so that `{7}` is a list and not a count.
inline std::vector<Tensor> chunk(const Tensor& x, std::initializer_list<std::int64_t> sizes,
                                 std::int64_t axis = 0) {
  return chunk(x, std::vector(sizes), axis);
}

/// Joins tensors along an axis. Their other sizes must be equal.
Tensor cat(const std::vector<Tensor>& tensors, std::int64_t axis = 0);

}  // namespace leangrad
