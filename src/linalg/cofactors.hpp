// The derivatives of a determinant, at any matrix and of any order.
#pragma once

#include <vector>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// For the operands {A, X1, ..., Xm}, which have one shape, the derivative of the cofactors of A
/// along each X in turn. It reads their elements.
Tensor cofactors(const std::vector<Tensor>& operands);

}  // namespace leangrad::detail
