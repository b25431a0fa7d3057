// The derivatives of a determinant, at any matrix and of any order.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// For the operands {A, X1, ..., Xm}, which have one shape, the derivative of the cofactors of A
/// along each X in turn. It reads their elements.
Tensor cofactors(const std::vector<Tensor>& operands);

/// The same for one matrix that may be singular, or whose determinant may be out of range. The
/// operands are row-major and n x n, and there are at most n. It leaves `result` alone if one is
/// not finite, unless a direction is zero.
void singular_cofactors(std::span<const std::span<const double>> operands, std::size_t n,
                        std::span<double> result);

}  // namespace leangrad::detail
