/// @file
/// NumPy's `.npy` files.
#pragma once

#include <string>

#include "leangrad/core/error.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad {

/// Reads a `.npy` file onto the default device. It takes any header version, either storage order
/// and either byte order.
///
/// `float64` gives f64, `float32` and `float16` give f32, every integer type gives i64, and `bool`
/// gives boolean.
/// @throws FileError If the file cannot be read, is damaged, has any other dtype, or holds a
///   `uint64` of 2^63 or more.
Tensor load_npy(const std::string& path);

/// Writes a tensor as `numpy.save` would.
/// @param path No extension is added. An old file there is replaced only once the new one is
///   complete.
/// @param x Of any dtype, strides and device.
/// @throws FileError If the file cannot be written.
void save_npy(const std::string& path, const Tensor& x);

}  // namespace leangrad
