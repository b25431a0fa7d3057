/// @file
/// Sorting along one axis. Equal elements keep their order, and NaN is the largest.
#pragma once

#include <cstdint>

#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// The direction of a sort.
struct SortOptions {
  bool descending = false;  ///< Whether the largest comes first.
};

/// Which end topk() takes.
struct TopkOptions {
  bool largest = true;  ///< Whether it takes the largest elements, or else the smallest.
};

/// Elements in order, and where they came from.
struct Sorted {
  Tensor values;   ///< The elements.
  Tensor indices;  ///< Their positions along the axis, in i64.
};

/// A stable sort along one axis, ascending by default. NaN counts as the largest.
///
/// The gradient of each value goes to the element that it came from. For that the tape keeps each
/// position, in as few bytes as the axis needs.
/// @throws ShapeError If the axis is out of range.
Sorted sort(const Tensor& x, std::int64_t axis = -1, const SortOptions& options = {});

/// The indices of sort() alone, in i64. `gather(x, axis, argsort(x, axis))` is sorted.
Tensor argsort(const Tensor& x, std::int64_t axis = -1, const SortOptions& options = {});

/// The `k` largest elements along an axis, the most extreme first. NaN counts as the largest.
/// @param x The results have its shape, but with size `k` along the axis.
/// @param k From 0 to the size of the axis.
/// @param axis By default the last.
/// @param options `{.largest = false}` takes the smallest.
/// @throws ShapeError If `k` or the axis is out of range.
Sorted topk(const Tensor& x, std::int64_t k, std::int64_t axis = -1,
            const TopkOptions& options = {});

/// @cond
// A flag in the place of the axis would be read as one.
Sorted sort(const Tensor& x, std::same_as<bool> auto flag) = delete;
Tensor argsort(const Tensor& x, std::same_as<bool> auto flag) = delete;
Sorted topk(const Tensor& x, std::int64_t k, std::same_as<bool> auto flag) = delete;
/// @endcond

}  // namespace leangrad
