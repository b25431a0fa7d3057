/// @file
/// Other ways to see the same elements. None of these saves anything for the backward pass.
#pragma once

#include <cstdint>

#include "leangrad/core/operand.hpp"

namespace leangrad {

/// Converts to another dtype, keeping broadcast axes broadcast.
/// Conversion to i64 truncates, and throws DomainError for a value that it cannot hold.
Tensor cast(const Tensor& x, DType dtype);

/// Broadcasts to `shape`, with stride zero. A size of -1 keeps that of `x`.
Tensor expand(const Operand& x, const Shape& shape);

/// The same elements, in row-major order, in another shape. One size may be -1, which is inferred.
/// It copies only if the strides allow no view.
Tensor reshape(const Tensor& x, const Shape& shape);

/// Swaps two axes, by default the last two.
Tensor transpose(const Tensor& x, std::int64_t first = -2, std::int64_t second = -1);

/// Reorders the axes: axis i of the result is axis `order[i]` of `x`.
Tensor permute(const Tensor& x, const Axes& order);

/// Drops every axis of size 1.
Tensor squeeze(const Tensor& x);

/// Drops those of the given axes that have size 1.
Tensor squeeze(const Tensor& x, const Axes& axes);

/// Adds an axis of size 1, which has the number `axis` in the result.
Tensor unsqueeze(const Tensor& x, std::int64_t axis);

/// Reverses the order along some axes. It is a view, with negative strides.
Tensor flip(const Tensor& x, const Axes& axes);

/// Python's `begin:end:step` along one axis: negative bounds count from the end, and bounds beyond
/// either end are clipped.
Tensor slice(const Tensor& x, std::int64_t axis, std::int64_t begin, std::int64_t end,
             std::int64_t step = 1);

/// One index of an axis, without that axis. A negative index counts from the end.
Tensor select(const Tensor& x, std::int64_t axis, std::int64_t index);

}  // namespace leangrad
