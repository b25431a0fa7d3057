// Finds the runs of a finished script's steps that a backend makes one function of.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/script/script.hpp"

namespace leangrad::detail {

/// About how many instructions a region would take for a step, or nothing if it should run by
/// itself. If `has_threads`, it could be divided among them there.
std::optional<std::int64_t> region_code_for(const Script& script, const Step& step,
                                            bool has_threads);

/// Code that runs once must still be fetched, so beyond what a second-level cache holds, only the
/// steps that are no longer than the start of a launch become code.
inline constexpr std::int64_t most_code_in_script = 100'000;

/// Makes machine code for each run of small steps, where the system allows that.
/// With plain products, as RegionStep has them, a NaN may make the script fail.
void add_regions(Script& script, bool has_plain_products);

bool has_regions(const Script& script);

/// A copy whose regions are made again, without plain products.
Script with_absorbing_products(Script script);

}  // namespace leangrad::detail
