// The logarithm, inlined. It takes a third of the time of SLEEF's, which carries two words through
// every step, and it leaves subnormal numbers to SLEEF.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <numbers>

#include "cpu/isa/logistic.hpp"
#include "cpu/isa/piecewise_polynomial.hpp"
#include "cpu/isa/sleef.hpp"

namespace leangrad::detail::isa {

template <class V>
HWY_INLINE auto is_positive_normal(V x) {
  using Limits = std::numeric_limits<hn::TFromV<V>>;
  return hn::And(x >= splat<V>(Limits::min()), x <= splat<V>(Limits::max()));
}

/// With x = 2^n (1 + f) and s = f / (2 + f), log(1 + f) = 2 atanh(s) = f - f^2 / 2 + s (f^2 / 2 +
/// R). The large terms are exact, so only the last additions round noticeably.
template <class V>
HWY_INLINE V log_of_normal(V x) {
  using T = hn::TFromV<V>;
  using Limits = std::numeric_limits<T>;
  using Bits = hwy::MakeUnsigned<T>;
  const Tag<Bits> as_bits;
  constexpr int fraction_bits = Limits::digits - 1;
  constexpr auto least = std::bit_cast<Bits>(static_cast<T>(std::numbers::sqrt2 / 2));
  constexpr T integers = 1 / Limits::epsilon();  // Its low bits count in ones.

  const auto bits = hn::BitCast(as_bits, x) + hn::Set(as_bits, std::bit_cast<Bits>(T{1}) - least);
  const auto exponent =
      hn::ShiftRight<fraction_bits>(bits) | hn::Set(as_bits, std::bit_cast<Bits>(integers));
  const auto fraction =
      (bits & hn::Set(as_bits, (Bits{1} << fraction_bits) - 1)) + hn::Set(as_bits, least);
  const V n = hn::BitCast(Tag<T>(), exponent) - splat<V>(integers + (Limits::max_exponent - 1));
  const V f = hn::BitCast(Tag<T>(), fraction) - splat<V>(1);

  const V s = f / (f + splat<V>(2));
  const V z = s * s;
  const V half_square = splat<V>(0.5) * f * f;
  const V rest = hn::MulAdd(s, hn::MulAdd(z, evaluate(coefficients::atanh_rest, z), half_square),
                            n * splat<V>(log_two_low<T>));
  return hn::MulAdd(n, splat<V>(log_two_high<T>), f - (half_square - rest));
}

template <class V>
HWY_INLINE V log(V x) {
  using Limits = std::numeric_limits<hn::TFromV<V>>;
  // Under a mask, and in the arm of a select that is not taken, zeros and NaN are common.
  const auto unusual = [&] {
    const V zero = splat<V>(0);
    const V end = hn::IfThenElse(x < zero, splat<V>(Limits::quiet_NaN()), x);
    return patch(
        hn::And(x > zero, x < splat<V>(Limits::min())), [&] { return sleef::log(x); },
        hn::IfThenElse(x == zero, splat<V>(-Limits::infinity()), end));
  };
  return patch(hn::Not(is_positive_normal(x)), unusual, log_of_normal(x));
}

}  // namespace leangrad::detail::isa
