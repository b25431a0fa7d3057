// Chooses the kernels for this machine.
#pragma once

#include "cpu/kernel_table.hpp"
#include "leangrad/core/dtype.hpp"

namespace leangrad::detail {

/// The kernels that compute in `dtype`, which is i64, f32 or f64.
const TypedKernels& kernels_for(DType dtype);

/// Whether the kernels have fused multiply-adds, without which generated code cannot round as they
/// do.
bool kernels_have_fma();

/// Whether generated code holds the instructions for an opcode, and need not call its kernel.
inline bool is_generated(Opcode opcode) {
  return is_arithmetic(opcode) || (is_elementary(opcode) && kernels_have_fma());
}

/// The same for a loop over a block. There the kernel of a logarithm is faster, since it can skip
/// the special cases.
inline bool joins_loops(Opcode opcode) {
  return is_generated(opcode) && opcode != Opcode::log && opcode != Opcode::log1p;
}

/// The result of a vector kernel for one element, which has the kernels' own type.
template <class T>
T run_on_one(const TypedKernels& kernels, Opcode opcode, T a, T b, T c) {
  T result = 0;
  kernels.map[static_cast<std::size_t>(opcode)]({&a, true}, {&b, true}, {&c, true}, {&result, 1});
  return result;
}

}  // namespace leangrad::detail
