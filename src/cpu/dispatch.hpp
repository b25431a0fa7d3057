// Chooses the kernels for this machine.
#pragma once

#include "cpu/kernel_table.hpp"
#include "leangrad/core/dtype.hpp"

namespace leangrad::detail {

/// The kernels that compute in `dtype`, which is i64, f32 or f64.
const TypedKernels& kernels_for(DType dtype);

}  // namespace leangrad::detail
