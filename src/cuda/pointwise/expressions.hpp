// Each instruction of the pointwise IR as an expression.
#pragma once

#include <span>
#include <string>

#include "kernel/ir/opcode.hpp"
#include "leangrad/core/dtype.hpp"

namespace leangrad::detail::gpu {

/// The expression in the type T, which stores `dtype`, for arguments with these names.
std::string expression_for(Opcode opcode, DType dtype, std::span<const std::string> arguments);

/// Whether it calls a function of special.hpp, which takes longer to compile than most kernels.
constexpr bool is_special(Opcode opcode) {
  using enum Opcode;
  return info_of(opcode).family == OpcodeFamily::portable || opcode == digamma ||
         opcode == polygamma || opcode == exp_product || opcode == pow_less_one;
}

}  // namespace leangrad::detail::gpu
