// How many bytes a sequence of steps would hold, for the passes that choose between sequences.
#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "compiler/script/script.hpp"
#include "core/small_vector.hpp"

namespace leangrad::detail {

using BufferList = SmallVector<std::size_t, 4>;
using BufferPairs = SmallVector<std::pair<std::size_t, std::size_t>, 2>;

/// Each buffer that a step fills, with each that it could write over if that dies there. The pairs
/// that are best for speed come first.
BufferPairs overwritable_pairs(const Script& script, const Step& step);

/// The computed buffers that a step touches, each listed once.
struct Footprint {
  BufferList reads = {}, writes = {};
  BufferPairs overwritable = {};
  std::size_t own_bytes = 0;  // What it holds beside them.
};

Footprint footprint_of(const Script& script, const Step& step);

/// One for each step, and then one that reads the results.
std::vector<Footprint> footprints_of(const Script& script);

std::vector<std::size_t> bytes_of_buffers(const Script& script);

/// For each buffer, the last step that touches it, or 0.
std::vector<std::size_t> last_uses(std::span<const Footprint> steps, std::size_t buffers);

/// What is held during each step, if a buffer lives from its first use to its last.
std::vector<std::size_t> live_bytes(std::span<const Footprint> steps,
                                    std::span<const std::size_t> bytes);

std::size_t peak_bytes(std::span<const Footprint> steps, std::span<const std::size_t> bytes);

}  // namespace leangrad::detail
