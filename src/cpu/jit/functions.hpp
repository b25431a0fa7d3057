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
/// Each loop's count is how many vectors it takes at once. That of the last is 1. A place's
/// `bytes` say which of those vectors it is.
std::vector<std::uint8_t> assemble_loop(const MachineBody& body, DType dtype);

/// A region's vectors have 256 bits, whatever the processor.
inline constexpr int region_vector_bytes = 32;

/// The start of a region's room, which its calls and lookups use.
inline constexpr int call_room_bytes = 256;

/// As the count of a loop, it stands for the function's last argument.
inline constexpr std::int64_t given_count = 0;

/// Appends a RegionCode::Function to `code`. Its body uses the first `room_bytes` of its room, and
/// it returns how many it needs in all.
std::size_t assemble_region(const MachineBody& body, std::size_t room_bytes,
                            std::vector<std::uint8_t>& code);

}  // namespace leangrad::detail
