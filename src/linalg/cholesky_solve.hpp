// A solve with a Cholesky factor, whose gradient takes the cheaper of two routes.
#pragma once

#include "kernel/primitive.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// `(L L^T)^-1 B`, given `L`, or if `upper` its transpose. The batches broadcast, and nothing is
/// checked.
Tensor solve_by_cholesky(const char* name, const Tensor& factor, bool upper, const Tensor& b,
                         Zeros zeros = Zeros::ordinary);

}  // namespace leangrad::detail
