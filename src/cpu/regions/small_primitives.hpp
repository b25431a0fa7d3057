// The primitives that a region writes out element by element. Each gives its own kernel's bits.
#pragma once

#include <cstdint>
#include <optional>

#include "cpu/regions/region_memory.hpp"

namespace leangrad::detail {

/// As RegionCompiler::code_for().
std::optional<std::int64_t> code_for_primitive(const RegionStep& step);

void write_primitive(const RegionStep& step, BodyBuilder& build, RegionMemory& memory);

}  // namespace leangrad::detail
