// The cofactors of one matrix that may be singular, or whose determinant may be out of range.
#pragma once

#include <cstddef>
#include <span>

namespace leangrad::detail {

/// As cofactors(), for row-major n x n operands, of which there are at most n. It leaves `result`
/// alone if one is not finite, unless a direction is zero.
void singular_cofactors(std::span<const std::span<const double>> operands, std::size_t n,
                        std::span<double> result);

}  // namespace leangrad::detail
