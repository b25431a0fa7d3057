// Griewank's schedule. With s saved states, and no step run more than r extra times, a loop of up
// to C(s + r, r) steps can be reversed.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace leangrad::detail {

/// How far to go from a saved state before saving the next, in order to reverse `steps` steps, at
/// least 2, with `slots` saved states, that one included.
inline std::int64_t binomial_advance(std::int64_t steps, std::int64_t slots) {
  if (slots <= 1) return steps - 1;
  const auto s = static_cast<double>(slots);
  double two_fewer = 0;  // C(s + r - 2, r - 2)
  double one_fewer = 1;
  double reach = s + 1;
  for (std::int64_t r = 2; reach < static_cast<double>(steps); ++r) {
    two_fewer = std::exchange(one_fewer, reach);
    reach = reach * (s + static_cast<double>(r)) / static_cast<double>(r);
  }
  // The steps after the new state have one slot fewer, so they reach C(s - 1 + r, r).
  const double advance = std::max(two_fewer, static_cast<double>(steps) - (reach - one_fewer));
  return std::clamp<std::int64_t>(static_cast<std::int64_t>(advance), 1, steps - 1);
}

}  // namespace leangrad::detail
