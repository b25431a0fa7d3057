// Where a factorisation is not determined beyond rounding, and so has no derivative.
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

/// Which eigenvectors cannot take their cotangent in `dv`: their eigenvalue is within rounding of
/// another, or so close to it that what is divided by the gap has lost its digits.
Tensor unresolved_eigenvectors(const Tensor& w, const Tensor& v, const Tensor& dv);

/// A cheap test, which is false only if every eigenvector is resolved.
bool may_have_close_eigenvalues(const Tensor& w);

}  // namespace leangrad::detail
