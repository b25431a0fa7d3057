// Short names for the numbers that are not finite.
#pragma once

#include <limits>

namespace leangrad::detail {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

}  // namespace leangrad::detail
