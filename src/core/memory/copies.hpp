// Moves elements that exist now between the host and a device. compile() records none of this.
#pragma once

#include <cstdint>
#include <optional>

#include "core/memory/storage.hpp"

namespace leangrad::detail {

/// Copies between contiguous arrays of one dtype and size, wherever they are.
void copy_elements(const char* operation, const View& from, const View& to);

/// The same elements where host code can read them, still broadcast wherever `view` is.
Tensor on_host(const char* operation, const View& view);

struct FoundInteger {
  std::int64_t value;
  Shape index;  // It is 0 along broadcast axes.
};

/// The first element of an i64 array that is not in [0, end).
std::optional<FoundInteger> first_outside(const char* operation, const View& view,
                                          std::int64_t end);

/// The same elements on `device`, for a contiguous tensor.
Tensor placed_on(const char* operation, const Tensor& x, Device device);

/// Sets each element of an array that is contiguous or has rank 1. The dtype must hold `value`.
void fill_elements(const char* operation, const View& to, Scalar value);

}  // namespace leangrad::detail
