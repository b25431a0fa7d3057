/// @file
/// Larger tensors from smaller ones.
#pragma once

#include <cstdint>
#include <vector>

#include "leangrad/core/integers.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// What pad() puts beyond the ends of `1 2 3`.
enum class PadMode : std::uint8_t {
  constant,   ///< PadOptions::value.
  reflect,    ///< `3 2 | 1 2 3 | 2 1`
  replicate,  ///< `1 1 | 1 2 3 | 3 3`
  circular,   ///< `2 3 | 1 2 3 | 1 2`
};

/// How pad() fills.
struct PadOptions {
  PadMode mode = PadMode::constant;  ///< Where the new elements come from.
  double value = 0;                  ///< The constant.
};

/// Adds elements at the ends of axes.
/// @param x For any mode but a constant, the padded axes must not be empty.
/// @param widths The counts before and after the last axis, then those of the axis before it, and
///   so on, as in PyTorch. So `{1, 2}` adds one column on the left and two on the right. A negative
///   width removes elements.
/// @param options By default the new elements are zeros.
/// @throws ShapeError If the widths are not in pairs, cover more axes than `x` has, or remove more
///   than an axis has.
Tensor pad(const Tensor& x, const Integers& widths, const PadOptions& options = {});

/// Tiles `x`, as NumPy's `tile` does: `1 2` repeated twice is `1 2 1 2`.
/// @param x If only its axes of size 1 are to grow, expand() does that without a copy.
/// @param counts The copies along each axis. Extra counts at the front add leading axes.
/// @throws ShapeError If there are fewer counts than axes, or one is negative.
Tensor repeat(const Tensor& x, const Shape& counts);

}  // namespace leangrad
