/// @file
/// Cutting a tensor into views along one axis, and joining tensors along one.
///
/// The pullback of a cut holds the shape and type of its input, never its elements. A piece that
/// is not used costs nothing.
#pragma once

#include <cstdint>
#include <vector>

#include "leangrad/core/integers.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// Asks chunk() for pieces of one size, as in `chunk(x, {.size = 3})`.
struct ChunkSize {
  /// @cond
  detail::NamedOnly named_only{0};
  /// @endcond
  detail::AnyInteger size;  ///< The length of each piece but perhaps the last.
};

namespace detail {
std::vector<Tensor> chunk_by_count(const Tensor& x, std::int64_t count, std::int64_t axis);
std::vector<Tensor> split_by_size(const Tensor& x, std::int64_t size, std::int64_t axis);
std::vector<Tensor> split_by_count(const Tensor& x, std::int64_t count, std::int64_t axis);
std::vector<Tensor> chunk_by_sizes(const Tensor& x, const Integers& sizes, std::int64_t axis);
}  // namespace detail

/// Pieces of length `ceil(n / count)`, the last smaller.
/// @warning There may be fewer than `count`: 13 cut into 6 gives five pieces, (3, 3, 3, 3, 1).
/// tensor_split() gives exactly `count`.
template <Integer Count>
std::vector<Tensor> chunk(const Tensor& x, Count count, std::int64_t axis = 0) {
  return detail::chunk_by_count(x, detail::to_int64(count), axis);
}

/// Pieces of one length, the last smaller.
std::vector<Tensor> chunk(const Tensor& x, ChunkSize size, std::int64_t axis = 0);

/// Pieces of the given lengths, which must add up to the size of the axis.
template <class = void>  // As a template it loses the tie for `{.size = 3}`.
std::vector<Tensor> chunk(const Tensor& x, const Integers& sizes, std::int64_t axis = 0) {
  return detail::chunk_by_sizes(x, sizes, axis);
}

/// Pieces of length `size`, the last smaller.
template <Integer Size>
std::vector<Tensor> split(const Tensor& x, Size size, std::int64_t axis = 0) {
  return detail::split_by_size(x, detail::to_int64(size), axis);
}

/// Pieces of the given lengths, which must add up to the size of the axis.
std::vector<Tensor> split(const Tensor& x, const Integers& sizes, std::int64_t axis = 0);

/// Exactly `count` pieces, whose lengths differ by at most one, the longer first.
template <Integer Count>
std::vector<Tensor> tensor_split(const Tensor& x, Count count, std::int64_t axis = 0) {
  return detail::split_by_count(x, detail::to_int64(count), axis);
}

/// The slices before, between and after the given indices, which are clipped as in slice().
std::vector<Tensor> tensor_split(const Tensor& x, const Integers& indices, std::int64_t axis = 0);

/// Each index of an axis, without that axis.
std::vector<Tensor> unbind(const Tensor& x, std::int64_t axis = 0);

/// Joins tensors of one shape along a new axis.
Tensor stack(const std::vector<Tensor>& tensors, std::int64_t axis = 0);

/// Joins tensors along an axis. Their other sizes must be equal.
Tensor cat(const std::vector<Tensor>& tensors, std::int64_t axis = 0);

}  // namespace leangrad
