// SLEEF's functions on Highway's vectors. Highway's own are wrong outside their usual range.
#pragma once

#include <sleef.h>

#include "cpu/isa/simd.hpp"

// SLEEF spells the lanes and the instruction set in each name.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX3_DL
#define LEANGRAD_SLEEF_F64(name, ulps) Sleef_##name##d8_##ulps##avx512f
#define LEANGRAD_SLEEF_F32(name, ulps) Sleef_##name##f16_##ulps##avx512f
#elif HWY_TARGET == HWY_AVX2
#define LEANGRAD_SLEEF_F64(name, ulps) Sleef_##name##d4_##ulps##avx2
#define LEANGRAD_SLEEF_F32(name, ulps) Sleef_##name##f8_##ulps##avx2
#elif HWY_TARGET == HWY_SSE4
#define LEANGRAD_SLEEF_F64(name, ulps) Sleef_##name##d2_##ulps##sse4
#define LEANGRAD_SLEEF_F32(name, ulps) Sleef_##name##f4_##ulps##sse4
#elif HWY_ARCH_ARM_A64  // Highway has several targets for Neon, and the build turns SVE off.
#define LEANGRAD_SLEEF_F64(name, ulps) Sleef_##name##d2_##ulps##advsimd
#define LEANGRAD_SLEEF_F32(name, ulps) Sleef_##name##f4_##ulps##advsimd
#else
#error "leangrad has kernels for x86-64 and for 64-bit Arm"
#endif

#define LEANGRAD_SLEEF(name, ulps)                                  \
  template <class V, class... More>                                 \
  HWY_INLINE V name(V x, More... more) {                            \
    if constexpr (std::is_same_v<V, Vector<double>>) {              \
      return V{LEANGRAD_SLEEF_F64(name, ulps)(x.raw, more.raw...)}; \
    } else {                                                        \
      return V{LEANGRAD_SLEEF_F32(name, ulps)(x.raw, more.raw...)}; \
    }                                                               \
  }

namespace leangrad::detail::isa::sleef {

LEANGRAD_SLEEF(exp, u10)
LEANGRAD_SLEEF(log, u10)
LEANGRAD_SLEEF(pow, u10)
LEANGRAD_SLEEF(expm1, u10)
LEANGRAD_SLEEF(log2, u10)
LEANGRAD_SLEEF(log10, u10)
LEANGRAD_SLEEF(sin, u10)
LEANGRAD_SLEEF(cos, u10)
LEANGRAD_SLEEF(tan, u10)
LEANGRAD_SLEEF(asin, u10)
LEANGRAD_SLEEF(acos, u10)
LEANGRAD_SLEEF(atan, u10)
LEANGRAD_SLEEF(atan2, u10)
LEANGRAD_SLEEF(sinh, u10)
LEANGRAD_SLEEF(cosh, u10)
LEANGRAD_SLEEF(tanh, u10)
LEANGRAD_SLEEF(asinh, u10)
LEANGRAD_SLEEF(acosh, u10)
LEANGRAD_SLEEF(atanh, u10)
LEANGRAD_SLEEF(erf, u10)
LEANGRAD_SLEEF(erfc, u15)
LEANGRAD_SLEEF(hypot, u05)
LEANGRAD_SLEEF(sinpi, u05)
LEANGRAD_SLEEF(cospi, u05)

/// Near 0, where tanh(x) and atanh(x) round to x, SLEEF's can be a whole unit away.
template <class V>
HWY_INLINE V unless_tiny(V x, V y) {
  return hn::IfThenElse(hn::Abs(x) < splat<V>(sizeof(hn::TFromV<V>) == 8 ? 0x1p-27 : 0x1p-13), x,
                        y);
}

}  // namespace leangrad::detail::isa::sleef
