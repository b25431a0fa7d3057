// Writes the instructions for one kernel of a region.
#pragma once

#include <cstdint>
#include <optional>

#include "cpu/regions/region_memory.hpp"

namespace leangrad::detail {

/// As RegionCompiler::code_for().
std::optional<std::int64_t> code_for_kernel(const RegionStep& kernel, bool has_threads);

/// Returns how many bytes of the function's room it has used.
std::size_t write_kernel(const RegionStep& kernel, BodyBuilder& build, RegionMemory& memory);

}  // namespace leangrad::detail
