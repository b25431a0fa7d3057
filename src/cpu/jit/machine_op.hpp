// Machine-like instructions in SSA form, in which a condition is a mask and not a number. A loop
// applies each to a vector, and straight-line code to one element.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "leangrad/core/dtype.hpp"

namespace leangrad::detail {

struct MachineOp {
  enum class Kind : std::uint8_t {
    constant,  // The immediate is a pattern of bits, which repeats across a vector.

    // In a loop the immediate is the position of a read or of a step. In straight-line code it is
    // a packed Address.
    broadcast,
    load,
    load_mask,
    store,
    store_mask,
    accumulate,
    count,  // Accumulates 1 where the mask is set.

    // Only in straight-line code.
    call,     // The immediate is a packed KernelRequest. It is skipped unless the mask a is set.
    convert,  // From the other dtype.
    low_bits_as_exponent,  // Shifts them left by 52.

    add,
    sub,
    mul,
    div,
    sqrt,
    mul_add,  // These two round once, so they serve only the library's own formulas.
    mul_sub,
    min,
    max,
    floor,
    ceil,
    round,
    bit_and,
    bit_and_not,  // ~a & b
    bit_or,
    bit_xor,
    equal,
    not_equal,  // True for NaN.
    less,
    less_equal,
    unordered,
    blend,  // a ? b : c
  };
  static constexpr int none = -1;

  Kind kind;
  DType dtype = f64;
  bool is_invariant = false;  // It is the same in every iteration of a loop.
  std::array<int, 3> operands = {none, none, none};
  std::uint64_t immediate = 0;

  bool is_total() const { return kind == Kind::accumulate || kind == Kind::count; }
  /// Whether it changes memory, and gives no value.
  bool is_effect() const {
    return is_total() || kind == Kind::store || kind == Kind::store_mask || kind == Kind::call;
  }
  bool operator==(const MachineOp&) const = default;
};

/// A value is the position of the instruction that computes it.
using MachineBody = std::vector<MachineOp>;

}  // namespace leangrad::detail
