// What the kernels of piecewise approximations share.
#pragma once

#include "cpu/isa/simd.hpp"
#include "kernel/special/polynomial_coefficients.hpp"

namespace leangrad::detail::isa {

template <class V>
inline constexpr bool is_f64 = std::is_same_v<V, Vector<double>>;

/// `rare()` in the lanes of `mask`, and `usual` in the others. It is called only if a lane needs
/// it.
template <class Mask, class Rare, class V>
HWY_INLINE V patch(Mask mask, Rare rare, V usual) {
  return hn::AllFalse(hn::DFromV<V>(), mask) ? usual : hn::IfThenElse(mask, rare(), usual);
}

template <std::size_t Terms, class V>
HWY_INLINE V horner(const std::array<double, Terms>& coefficients, V x) {
  V sum = splat<V>(coefficients[0]);
#pragma GCC unroll 32
  for (std::size_t i = 1; i < Terms; ++i) sum = hn::MulAdd(sum, x, splat<V>(coefficients[i]));
  return sum;
}

template <std::size_t Terms64, std::size_t Terms32, class V>
HWY_INLINE V evaluate(const coefficients::Polynomial<Terms64, Terms32>& fit, V x) {
  if constexpr (is_f64<V>) {
    return horner(fit.f64, x - splat<V>(fit.centre));
  } else {
    return horner(fit.f32, x - splat<V>(fit.centre));
  }
}

}  // namespace leangrad::detail::isa
