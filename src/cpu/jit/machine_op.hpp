// Machine-like instructions in SSA form, in which a condition is a mask and not a number.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "leangrad/core/dtype.hpp"

namespace leangrad::detail {

/// An address that a function keeps. It starts from its parent's when its loop does, and moves on
/// in each iteration. One without a parent is an argument of the function.
struct MemoryCursor {
  static constexpr int none = -1;

  int parent = none;
  int loop = none;
  std::int64_t stride = 0;  // In bytes.
};

/// Where some adjacent elements lie.
struct Place {
  static constexpr int in_room = -2;  // As a cursor, it stands for the function's own memory.
  static constexpr std::uint8_t whole_bytes = 8;

  int cursor = 0;
  std::int32_t bytes = 0;
  std::uint8_t bit = whole_bytes;  // Of the first flag, if they are packed.
  bool is_indexed = false;         // Whether the last `index` instruction adds to it.

  bool operator==(const Place&) const = default;
};

struct MachineOp {
  enum class Kind : std::uint8_t {
    constant,  // The immediate is a pattern of bits, which repeats across a vector.

    // No value is used after the block that made it, but a variable may be.
    begin_loop,  // The immediate is the number of the loop.
    end_loop,
    begin_if,  // Skips to its end unless some lane of the mask is set.
    end_if,
    fetch,
    assign,

    // A loop over a block names an operand by the immediate, and a region by its place.
    broadcast,
    load,
    load_mask,
    store,
    store_mask,

    // Only in a loop over a block.
    accumulate,  // Adds to a variable, in f64.
    count,       // Adds 1 where the mask is set.
    add_to_total,
    add_to_count,

    // Only in a region.
    call,     // The immediate is an opcode, whose kernel it runs.
    lookup,   // The element a places on, but at most b, which is a 32-bit integer.
    index,    // Reads an i64. The immediate is a packed Indexing.
    fail_if,  // Notes whether some lane of the mask is set.
    convert,  // The first four lanes, from the other dtype.
    permute,  // The immediate is a packed Permutation.
    merge,    // Takes b in the lanes that the immediate has a bit for, and otherwise a.
    // These transpose f64. The immediate is 0 for the first of each two, and 1 for the second.
    interleave,   // From each half, that lane of a and that of b.
    join_halves,  // That half of a, and that of b.

    add,
    sub,
    mul,
    div,
    sqrt,
    mul_add,  // It rounds once, so it serves only the library's own formulas.
    min,      // Given a NaN, these two take b.
    max,
    floor,
    ceil,
    round,

    bit_and,
    bit_and_not,  // ~a & b
    bit_or,
    bit_xor,
    add_bits,
    sub_bits,
    shift_left,  // By the immediate.
    shift_right,

    equal,
    not_equal,  // True for NaN.
    less,
    less_equal,
    unordered,
    blend,  // a ? b : c
  };
  static constexpr int none = -1;

  // These are numbers of lanes. A uniform value is a scalar that fills its whole register.
  static constexpr std::uint8_t uniform = 0;
  static constexpr std::uint8_t scalar = 1;
  static constexpr std::uint8_t whole_vector = 255;

  Kind kind;
  DType dtype = f64;
  std::uint8_t lanes = whole_vector;  // Only what touches memory has a part of a vector.
  std::array<int, 3> operands = {none, none, none};
  int variable = none;
  std::uint64_t immediate = 0;
  Place place = {};

  bool is_vector() const { return lanes > scalar; }

  /// Whether it gives no value.
  bool is_effect() const {
    using enum Kind;
    return (kind >= begin_loop && kind <= end_if) || kind == assign || kind == store ||
           kind == store_mask || (kind >= accumulate && kind <= add_to_count) || kind == index ||
           kind == fail_if;
  }

  /// Whether it needs only its operands, and registers.
  bool is_computation() const { return kind >= Kind::convert; }

  bool operator==(const MachineOp&) const = default;
};

/// The lane that each lane comes from, or `any_lane`.
using Permutation = std::array<std::uint8_t, 8>;
inline constexpr std::uint8_t any_lane = 255;

struct Indexing {
  std::int32_t last;  // An index outside [0, last] stands for this one.
  std::int32_t stride_bytes;
};

struct MachineBody {
  std::vector<MachineOp> ops;       // A value is the position of the one that computes it.
  std::vector<std::int64_t> loops;  // A count for each, which the kind of function gives a meaning.
  std::vector<MemoryCursor> cursors;
  int variables = 0;
};

}  // namespace leangrad::detail
