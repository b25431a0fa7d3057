/// @file
/// Cutting a tensor into views along one axis, and joining tensors along one.
///
/// A negative axis counts from the end, and one that is out of range throws ShapeError. None of
/// these saves elements for the backward pass, and a piece that is not used costs nothing there.
/// @code
/// const lg::Tensor x = lg::arange(7);
/// auto thirds = lg::chunk(x, 3);       // lengths 3, 3, 1
/// auto even = lg::tensor_split(x, 3);  // lengths 3, 2, 2
/// auto chosen = lg::split(x, {2, 5});  // lengths 2, 5
/// lg::Tensor whole = lg::cat(chosen);
/// @endcode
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

/// Cuts an axis of size `n` into views of length `ceil(n / count)`. The last may be shorter.
/// @warning There may be fewer than `count`: 13 cut into 6 gives five pieces, (3, 3, 3, 3, 1).
///   tensor_split() gives exactly `count`.
/// @throws ShapeError If `count` is below 1.
template <Integer Count>
std::vector<Tensor> chunk(const Tensor& x, Count count, std::int64_t axis = 0) {
  return detail::chunk_by_count(x, detail::to_int64(count), axis);
}

/// Cuts an axis into views of one length, as in `chunk(x, {.size = 3})`. The last may be shorter.
/// @throws ShapeError If the length is below 1.
std::vector<Tensor> chunk(const Tensor& x, ChunkSize size, std::int64_t axis = 0);

/// Cuts an axis into views of the given lengths.
/// @throws ShapeError If one is negative, or they do not add up to the size of the axis.
template <class = void>  // As a template it loses the tie for `{.size = 3}`.
std::vector<Tensor> chunk(const Tensor& x, const Integers& sizes, std::int64_t axis = 0) {
  return detail::chunk_by_sizes(x, sizes, axis);
}

/// Cuts an axis into views of length `size`. The last may be shorter.
/// @throws ShapeError If `size` is below 1.
template <Integer Size>
std::vector<Tensor> split(const Tensor& x, Size size, std::int64_t axis = 0) {
  return detail::split_by_size(x, detail::to_int64(size), axis);
}

/// Cuts an axis into views of the given lengths.
/// @throws ShapeError If one is negative, or they do not add up to the size of the axis.
std::vector<Tensor> split(const Tensor& x, const Integers& sizes, std::int64_t axis = 0);

/// Cuts an axis into exactly `count` views, whose lengths differ by at most one, the longer first.
/// @throws ShapeError If `count` is below 1.
template <Integer Count>
std::vector<Tensor> tensor_split(const Tensor& x, Count count, std::int64_t axis = 0) {
  return detail::split_by_count(x, detail::to_int64(count), axis);
}

/// Cuts an axis at the given indices, which are clipped as in slice(). So `{2, 5}` gives the views
/// `:2`, `2:5` and `5:`.
std::vector<Tensor> tensor_split(const Tensor& x, const Integers& indices, std::int64_t axis = 0);

/// One view for each index of an axis, without that axis. It undoes stack().
std::vector<Tensor> unbind(const Tensor& x, std::int64_t axis = 0);

/// Joins tensors along a new axis, into a new tensor of their widest dtype.
/// @param tensors At least one, all of one shape.
/// @param axis The position of the new axis in the result.
/// @throws ShapeError If there are none, or their shapes differ.
Tensor stack(const std::vector<Tensor>& tensors, std::int64_t axis = 0);

/// Joins tensors along an existing axis, into a new tensor of their widest dtype.
/// @param tensors At least one, all of one rank. They do not broadcast.
/// @param axis The only axis along which their sizes may differ.
/// @throws ShapeError If there are none, or they differ along another axis.
Tensor cat(const std::vector<Tensor>& tensors, std::int64_t axis = 0);

}  // namespace leangrad
