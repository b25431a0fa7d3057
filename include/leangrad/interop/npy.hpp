/// @file
/// NumPy's `.npy` files.
#pragma once

#include <string>

#include "leangrad/core/error.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// Reads a file of any header version, in either storage order and either byte order.
///
/// `float64` gives f64, `float32` and `float16` give f32, every integer type gives i64, and `bool`
/// gives boolean. Any other dtype, or a `uint64` of 2^63 or more, throws FileError.
Tensor load_npy(const std::string& path);

/// Writes `x` to exactly `path`, as `numpy.save` would. If it throws, an old file is still whole.
void save_npy(const std::string& path, const Tensor& x);

}  // namespace leangrad
