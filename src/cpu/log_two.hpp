// log(2) in two parts, so that an exponent times the first is exact.
#pragma once

namespace leangrad::detail {

template <class T>
inline constexpr double log_two_high = sizeof(T) == 8 ? 0x1.62e42fee00000p-1 : 0x1.62ep-1;
template <class T>
inline constexpr double log_two_low =
    log_two_high<double> - log_two_high<T> + 0x1.a39ef35793c76p-33;

}  // namespace leangrad::detail
