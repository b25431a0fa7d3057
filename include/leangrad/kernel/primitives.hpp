/// @file
/// The instructions of the pointwise IR, which every backend implements. Nothing here is public.
#pragma once

#include "leangrad/kernel/expr.hpp"

namespace leangrad::detail::fn {

extern const Function neg, add, sub, mul, mul0, div, abs, minimum, maximum;
extern const Function sqrt, exp, log, log1p;
extern const Function equal, not_equal, less, less_equal, greater, greater_equal;
extern const Function logical_not, logical_and, logical_or, select;

}  // namespace leangrad::detail::fn
