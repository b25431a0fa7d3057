// Reading and converting elements on the host, one at a time.
#pragma once

#include <cstdint>

#include "core/fail.hpp"
#include "leangrad/core/handle.hpp"

namespace leangrad::detail {

/// Calls `f` with a value of the C++ type that `dtype` stores.
template <class F>
decltype(auto) with_element_type(DType dtype, F&& f) {
  if (dtype == f64) return f(double{});
  if (dtype == f32) return f(float{});
  if (dtype == i64) return f(std::int64_t{});
  return f(bool{});
}

/// Converts as a cast does, but throws where a cast would be undefined.
template <class To, class From>
To convert(const char* operation, From value) {
  if constexpr (std::same_as<To, std::int64_t> && std::floating_point<From>) {
    if (!(value >= -0x1p63 && value < 0x1p63)) {
      fail<DomainError>(operation,
                        "a value must be finite and below 2^63 in size to become i64, got ", value);
    }
  }
  return static_cast<To>(value);
}

/// Calls `visit(offset)` for each element of a strided array, in row-major order.
template <class Visit>
void for_each_offset(const Shape& shape, const Strides& strides, Visit&& visit, int axis = 0,
                     std::int64_t offset = 0) {
  if (axis == shape.rank()) return visit(offset);
  const std::int64_t size = shape[axis];
  const std::int64_t stride = strides[axis];
  if (axis + 1 == shape.rank()) {
    for (std::int64_t i = 0; i < size; ++i) visit(offset + i * stride);
    return;
  }
  for (std::int64_t i = 0; i < size; ++i) {
    for_each_offset(shape, strides, visit, axis + 1, offset + i * stride);
  }
}

/// Whether a floating-point dtype holds each whole number up to `last`, as it must for a kernel to
/// compute positions in it.
inline bool can_count_to(DType dtype, std::int64_t last) {
  return dtype == f64 || (dtype == f32 && last <= 1 << 24);
}

/// Throws TapeError if reading `x` as numbers would drop a derivative. The tape defines it.
void require_readable(const char* operation, const TapeRef* ref);

}  // namespace leangrad::detail
