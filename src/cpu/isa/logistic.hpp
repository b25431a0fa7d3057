// The steps of softplus and sigmoid. Their arguments have narrow ranges, so inlined polynomials
// without special cases serve, at a third of the cost of the general exp, log1p and division.
#pragma once

#include <limits>
#include <numbers>

#include "cpu/isa/piecewise_polynomial.hpp"
#include "cpu/log_two.hpp"

namespace leangrad::detail::isa {

/// a / b for b in [1, 4]. A 512-bit division takes 16 cycles, and two Newton steps take 4.
template <class V>
HWY_INLINE V divide_by_small(V a, V b) {
#if HWY_TARGET <= HWY_AVX3
  if constexpr (is_f64<V>) {
    V r{_mm512_rcp14_pd(b.raw)};
    r = hn::MulAdd(hn::NegMulAdd(b, r, splat<V>(1)), r, r);
    const V q = hn::Mul(a, r);
    return hn::MulAdd(hn::NegMulAdd(b, q, a), r, q);
  }
#endif
  return hn::Div(a, b);
}

/// e^-t = 2^n e^r, with |r| <= log(2) / 2. It needs 2^(n + 64) to be a normal number.
template <class V>
HWY_INLINE V exp_of_negated(V t) {
  using T = hn::TFromV<V>;
  using Limits = std::numeric_limits<T>;
  constexpr double shifter = exponent_shifter<T>;

  const V shifted = hn::NegMulAdd(t, splat<V>(std::numbers::log2e), splat<V>(shifter));
  const V n = hn::Sub(shifted, splat<V>(shifter));
  const V r =
      hn::NegMulAdd(n, splat<V>(log_two_low<T>), hn::NegMulSub(n, splat<V>(log_two_high<T>), t));

  const V scaled_exp_r = evaluate(coefficients::scaled_exp, r);
  const auto bits = hn::BitCast(hn::RebindToUnsigned<Tag<T>>(), shifted);
  return hn::Mul(scaled_exp_r, hn::BitCast(Tag<T>(), hn::ShiftLeft<Limits::digits - 1>(bits)));
}

/// e^-|x|
template <class V>
HWY_INLINE V decay(V x) {
  const V underflow = splat<V>(exp_underflow<hn::TFromV<V>>);
  const V size = hn::Abs(x);
  return exp_of_negated(hn::IfThenElse(hn::Lt(underflow, size), underflow, size));
}

/// max(x, 0) + log(1 + e), for e = decay(x).
template <class V>
HWY_INLINE V softplus_given(V x, V e) {
  // log(1 + f) = 2 atanh(f / (2 + f)), where 1 + f is 1 + e or half of it, so that |f| < 0.42.
  const auto halves = hn::Lt(splat<V>(std::numbers::sqrt2 - 1), e);
  const V f = hn::IfThenElse(halves, hn::MulSub(e, splat<V>(0.5), splat<V>(0.5)), e);
  const V u = divide_by_small(f, hn::MulAdd(f, splat<V>(0.5), splat<V>(1)));
  const V series = evaluate(coefficients::atanh_ratio, hn::Mul(u, u));
  const V offset = hn::IfThenElseZero(halves, splat<V>(std::numbers::ln2));
  return hn::Add(hn::MulAdd(u, series, offset), hn::Max(x, splat<V>(0)));
}

/// 1 / (1 + e^-x), for e = decay(x).
template <class V>
HWY_INLINE V sigmoid_given(V x, V e) {
  return divide_by_small(hn::IfThenElse(hn::Lt(x, splat<V>(0)), e, splat<V>(1)),
                         hn::Add(e, splat<V>(1)));
}

}  // namespace leangrad::detail::isa
