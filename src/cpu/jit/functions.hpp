// The two kinds of function that are made from a body.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cpu/jit/machine_op.hpp"

namespace leangrad::detail {

/// Whether the library was built with Xbyak, and this processor runs what it makes.
bool can_assemble();

/// A function of `(const LoopOperands*, std::size_t n)`, for any multiple of 64 as its address.
std::vector<std::uint8_t> assemble_loop(const MachineBody& body, DType dtype);

/// Appends a ScalarFunctions::Function to `code`. Returns how many doubles it needs at base 0.
std::size_t assemble_straight_line(const MachineBody& body, std::vector<std::uint8_t>& code);

}  // namespace leangrad::detail
