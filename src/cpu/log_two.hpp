// The constants with which exp and log split off a power of two.
#pragma once

#include <limits>

namespace leangrad::detail {

/// log(2) in two parts, so that an exponent times the first is exact.
template <class T>
inline constexpr double log_two_high = sizeof(T) == 8 ? 0x1.62e42fee00000p-1 : 0x1.62ep-1;
template <class T>
inline constexpr double log_two_low =
    log_two_high<double> - log_two_high<T> + 0x1.a39ef35793c76p-33;

/// Adding this rounds to an integer n, and leaves the exponent field of 2^(n + 64) in the low bits.
template <class T>
inline constexpr double exponent_shifter = 1.5 / std::numeric_limits<T>::epsilon() +
                                           (std::numeric_limits<T>::max_exponent - 1) + 64;

/// e^-t is zero from here on.
template <class T>
inline constexpr double exp_underflow = sizeof(T) == 8 ? 750 : 110;

}  // namespace leangrad::detail
