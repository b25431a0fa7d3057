#pragma once

#include "cpu/kernel_table.hpp"

namespace leangrad::detail {

/// Adds the kernels of the portable opcodes, which take one element at a time. Every
/// instruction set shares them.
void add_portable_kernels(Kernels& kernels);

}  // namespace leangrad::detail
