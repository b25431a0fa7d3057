/// @file
/// Tells numbers apart by their bits. Under `-ffast-math` a compiler assumes that there is no NaN
/// or infinity, and folds the tests of `<cmath>` away. Nothing here is public.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace leangrad::detail::ieee {

inline constexpr std::uint64_t sign_bit = std::uint64_t{1} << 63;
inline constexpr std::uint64_t infinity_bits = std::uint64_t{0x7ff} << 52;

constexpr std::uint64_t magnitude(double x) { return std::bit_cast<std::uint64_t>(x) & ~sign_bit; }

constexpr bool signbit(double x) { return (std::bit_cast<std::uint64_t>(x) & sign_bit) != 0; }
constexpr bool isnan(double x) { return magnitude(x) > infinity_bits; }
constexpr bool isinf(double x) { return magnitude(x) == infinity_bits; }
constexpr bool isfinite(double x) { return magnitude(x) < infinity_bits; }
constexpr bool isnormal(double x) {
  // Adding 1 takes the least and the greatest exponent to 1 and 0.
  return (((std::bit_cast<std::uint64_t>(x) >> 52) + 1) & 0x7fe) != 0;
}
constexpr bool isunordered(double a, double b) { return isnan(a) || isnan(b); }

constexpr int fpclassify(double x) {
  if (!isfinite(x)) return isnan(x) ? FP_NAN : FP_INFINITE;
  return isnormal(x) ? FP_NORMAL : magnitude(x) == 0 ? FP_ZERO : FP_SUBNORMAL;
}

constexpr bool isgreater(double a, double b) { return !isunordered(a, b) && a > b; }
constexpr bool isgreaterequal(double a, double b) { return !isunordered(a, b) && a >= b; }
constexpr bool isless(double a, double b) { return isgreater(b, a); }
constexpr bool islessequal(double a, double b) { return isgreaterequal(b, a); }
constexpr bool islessgreater(double a, double b) { return !isunordered(a, b) && a != b; }

/// Whether the compiler's own comparison of these might miss a NaN. It costs nothing unless the
/// program is built so.
constexpr bool hides_nan([[maybe_unused]] double a, [[maybe_unused]] double b) {
#if __FINITE_MATH_ONLY__
  return isunordered(a, b);
#else
  return false;
#endif
}

constexpr bool equal(double a, double b) { return !hides_nan(a, b) && a == b; }

}  // namespace leangrad::detail::ieee
