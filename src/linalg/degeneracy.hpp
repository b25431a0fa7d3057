// Where a QR factorisation is not determined beyond rounding, and so has no derivative.
// Every argument is untracked.
#pragma once

#include <cstdint>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// Given the square R of qr(), which columns a change within rounding would put in the span of the
/// earlier ones. Their scales do not matter.
Tensor dependent_columns(const char* name, const Tensor& r, std::int64_t column_length);

/// A cheap first test: whether a column has lost a third of its digits to the earlier ones.
bool may_have_dependent_columns(const Tensor& r);

}  // namespace leangrad::detail
