#pragma once

#include "cpu/kernel_table.hpp"

namespace leangrad::detail {

/// Adds the tails of the gamma and beta distributions. Each element takes its own number of steps,
/// so every instruction set shares these scalar kernels.
void add_tail_kernels(Kernels& kernels);

}  // namespace leangrad::detail
