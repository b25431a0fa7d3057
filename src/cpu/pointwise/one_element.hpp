#pragma once

#include "cpu/pointwise/short_path.hpp"

namespace leangrad::detail {

/// Runs a launch of one element in f64, unless an operand is packed. It gives the kernels' bits.
Verdict try_one_element(const Launch& launch, const Code& code);

}  // namespace leangrad::detail
