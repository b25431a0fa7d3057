// Straight-line code for x86-64 processors with AVX2. The build may lack it, as it may the loops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cpu/jit/loop_body.hpp"

namespace leangrad::detail {

/// Appends a ScalarFunctions::Function to `code`. Returns how many doubles it needs at base 0.
std::size_t assemble_straight_line(const LoopBody& body, std::vector<std::uint8_t>& code);

}  // namespace leangrad::detail
