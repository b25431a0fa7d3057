/// @file
/// Views, which share the storage of their argument, and conversion between dtypes.
///
/// A negative axis counts from the end, and one that is out of range throws ShapeError.
/// None of these saves anything for the backward pass.
/// @code
/// const lg::Tensor x = lg::reshape(lg::arange(12), {3, -1});  // [3, 4]
/// lg::slice(x, 1, 1, 3);                                      // x[:, 1:3] in NumPy
/// lg::select(x, 1, -1);                                       // x[:, -1]
/// lg::expand(lg::unsqueeze(x, 0), {100, 3, 4});               // still 12 numbers in memory
/// @endcode
#pragma once

#include <cstdint>

#include "leangrad/core/operand.hpp"

namespace leangrad {

/// Converts to another dtype. Axes that were broadcast stay so.
///
/// A gradient passes between f32 and f64, and not through integers or booleans. Conversion to i64
/// rounds towards zero.
/// @throws DomainError If a value that is to become i64 is NaN, infinite or too large.
Tensor cast(const Tensor& x, DType dtype);

/// A view that repeats `x` by broadcasting, with stride zero. Its gradient sums the repeats.
/// @param x A tensor or a number.
/// @param shape It may add leading axes, and enlarge those of size 1. A size of -1 keeps that of
///   `x`.
/// @throws ShapeError If `x` does not broadcast to it.
Tensor expand(const Operand& x, const Shape& shape);

/// The same elements, in row-major order, in another shape.
/// @param x It is copied only if its strides allow no view.
/// @param shape One size may be -1, and is then inferred.
/// @throws ShapeError If the number of elements would change, or the -1 is ambiguous.
Tensor reshape(const Tensor& x, const Shape& shape);

/// A view with two axes swapped, by default the last two.
/// @throws ShapeError If an axis is out of range, as the defaults are for a vector.
Tensor transpose(const Tensor& x, std::int64_t first = -2, std::int64_t second = -1);

/// A view with the axes reordered: axis `i` of the result is axis `order[i]` of `x`.
/// @throws ShapeError Unless `order` names every axis once.
Tensor permute(const Tensor& x, const Axes& order);

/// Drops every axis of size 1.
Tensor squeeze(const Tensor& x);

/// Drops those of the given axes that have size 1.
Tensor squeeze(const Tensor& x, const Axes& axes);

/// Adds an axis of size 1, which has the number `axis` in the result.
Tensor unsqueeze(const Tensor& x, std::int64_t axis);

/// Reverses the order along some axes. It is a view, with negative strides.
Tensor flip(const Tensor& x, const Axes& axes);

/// A view of Python's `begin:end:step` along one axis.
/// @param x The result has its rank.
/// @param axis A negative one counts from the last.
/// @param begin,end The first index, and the one to stop before. Negative ones count from the end,
///   and those beyond either end are clipped.
/// @param step A negative one goes backwards.
/// @throws ShapeError If `step` is 0, or the axis is out of range.
Tensor slice(const Tensor& x, std::int64_t axis, std::int64_t begin, std::int64_t end,
             std::int64_t step = 1);

/// A view of one index of an axis, without that axis. A negative index counts from the end.
/// @throws ShapeError If the axis or the index is out of range.
Tensor select(const Tensor& x, std::int64_t axis, std::int64_t index);

}  // namespace leangrad
