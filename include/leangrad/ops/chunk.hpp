/// @file
/// Cutting a tensor into views along one axis, and joining tensors along one.
///
/// The pullback of a cut holds the shape and type of its input, never its elements. A piece that
/// is not used costs nothing.
#pragma once

#include <cstdint>
#include <vector>

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// Asks chunk() for pieces of one size, as in `chunk(x, {.size = 3})`.
struct ChunkSize {
  std::int64_t size;  ///< The length of each piece but perhaps the last.
};

namespace detail {
std::vector<Tensor> chunk_by_count(const Tensor& x, std::int64_t count, std::int64_t axis);
std::vector<Tensor> chunk_by_sizes(const Tensor& x, const std::vector<std::int64_t>& sizes,
                                   std::int64_t axis);
}  // namespace detail

/// Pieces of length `ceil(n / count)`, the last smaller.
/// @warning There may be fewer than `count`: 13 cut into 6 gives five pieces, (3, 3, 3, 3, 1).
template <Integer Count>
std::vector<Tensor> chunk(const Tensor& x, Count count, std::int64_t axis = 0) {
  return detail::chunk_by_count(x, detail::to_int64(count), axis);
}

/// Pieces of one length, the last smaller.
std::vector<Tensor> chunk(const Tensor& x, ChunkSize size, std::int64_t axis = 0);

/// Pieces of the given lengths, which must add up to the size of the axis.
template <class = void>  // As a template it loses the tie for `{.size = 3}`.
std::vector<Tensor> chunk(const Tensor& x, const std::vector<std::int64_t>& sizes,
                          std::int64_t axis = 0) {
  return detail::chunk_by_sizes(x, sizes, axis);
}

/// Joins tensors along an axis. Their other sizes must be equal.
Tensor cat(const std::vector<Tensor>& tensors, std::int64_t axis = 0);

}  // namespace leangrad
