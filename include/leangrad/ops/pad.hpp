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

/// Adds elements at the ends of axes. `widths` holds (before, after) for the last axis, then for
/// the one before it, and so on. A negative width removes elements.
Tensor pad(const Tensor& x, const Integers& widths, const PadOptions& options = {});

/// Tiles `x`, as NumPy's `tile` does. There is a count for each axis, and more add leading axes.
Tensor repeat(const Tensor& x, const Shape& counts);

}  // namespace leangrad
