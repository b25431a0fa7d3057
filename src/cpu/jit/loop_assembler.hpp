// Turns a loop body into x86-64 machine code.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/jit/loop_body.hpp"

namespace leangrad::detail {

/// Whether the library was built with the assembler, and this processor runs what it makes.
bool can_assemble();

/// A function of `(const LoopOperands*, std::size_t n)`, which may be moved anywhere.
std::vector<std::uint8_t> assemble_loop(const LoopBody& body, DType dtype);

}  // namespace leangrad::detail
