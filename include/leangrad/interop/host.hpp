/// @file
/// What conversions to other libraries' matrices need of a tensor. Nothing here is public.
#pragma once

#include <cstdint>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// A tensor of rank 2 or less as a matrix. A vector is one column.
struct HostMatrix {
  const void* data;
  std::int64_t rows, columns;
  std::int64_t row_stride, column_stride;
};

HostMatrix host_matrix(const char* operation, const Tensor& x);
void require_mappable(const char* operation, const Tensor& x, DType dtype);

}  // namespace leangrad::detail
