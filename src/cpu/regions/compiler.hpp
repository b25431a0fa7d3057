// Turns regions into AVX2 code.
#pragma once

#include <memory>

#include "kernel/region_compiler.hpp"

namespace leangrad::detail {

/// It needs Executable::is_available().
std::unique_ptr<RegionCompiler> make_region_compiler();

}  // namespace leangrad::detail
