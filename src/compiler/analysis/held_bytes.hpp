// The storage that a replay holds, once its script's buffers have been assigned.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "compiler/script/script.hpp"

namespace leangrad::detail {

/// Whether to count what kernels and opaque calls take while they run. That needs closed kernels.
enum class Workspace : std::uint8_t { ignored, counted_in_tiles, counted };

/// What a step holds beside the script's buffers. For a loop it is that of one tile.
std::size_t own_bytes_of(const Script& script, const Step& step, Workspace workspace);

/// All that is held during each step.
std::vector<std::size_t> held_bytes(const Script& script, Workspace workspace);

std::size_t most_held_bytes(const Script& script, Workspace workspace);

/// What the constants take, from one buffer on.
std::size_t constant_bytes_from(const Script& script, std::size_t first);

/// Fills in all of a view but its place in memory.
void lay_out(const Script& script, const Window& window, View& view);

}  // namespace leangrad::detail
