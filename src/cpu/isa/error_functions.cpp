// The error function, its complements and its inverses.
#include <numbers>

#include "cpu/isa/loops.hpp"
#include "cpu/isa/piecewise_polynomial.hpp"
#include "cpu/isa/sleef.hpp"

namespace leangrad::detail::isa {
namespace {

// x / (x + 4) maps all of x >= 0 into [0, 1], where one polynomial serves.
template <class V>
HWY_INLINE V erfcx(V x) {
  const V finite = hn::Min(x, splat<V>(1e30));
  return evaluate(coefficients::scaled_erfcx, finite / (finite + splat<V>(4))) /
         (x + splat<V>(0.5));
}

// erfinv(x) / x is smooth in w = -log(1 - x^2), and tends to sqrt(w). The caller gives 1 - x^2,
// which it can know long after x has rounded to 1.
template <class V>
HWY_INLINE V erfinv_ratio(V one_minus_square) {
  const V w = hn::Neg(sleef::log(one_minus_square));
  const auto tail = [&] {
    const V root = hn::Sqrt(w);
    const V r = splat<V>(1) / root;
    const auto far = [&] { return evaluate(coefficients::erfinv_far_tail, r); };
    return root * patch(r < splat<V>(0.125), far, evaluate(coefficients::erfinv_tail, r));
  };
  return patch(w > splat<V>(6.25), tail, evaluate(coefficients::erfinv_centre, w));
}

template <class V>
HWY_INLINE V erfinv(V x) {
  return x * erfinv_ratio((splat<V>(1) - x) * (splat<V>(1) + x));
}

// sqrt(2) erfinv(x) with x = 2p - 1, so that 1 - x^2 = 4p (1 - p).
template <class V>
HWY_INLINE V ndtri(V p) {
  const V x = p + p - splat<V>(1);
  return splat<V>(std::numbers::sqrt2) * x * erfinv_ratio(splat<V>(4) * p * (splat<V>(1) - p));
}

template <class T>
constexpr void define_error_functions(Definer<T>& define) {
  using V = Vector<T>;
  define.costly(Opcode::erf, [](V a) { return sleef::erf(a); });
  define.costly(Opcode::erfc, [](V a) { return sleef::erfc(a); });
  define.costly(Opcode::erfcx, [](V a) { return erfcx(a); });
  define.costly(Opcode::erfinv, [](V a) { return erfinv(a); });
  define.costly(Opcode::ndtri, [](V a) { return ndtri(a); });
}

}  // namespace

void add_error_functions(Kernels& kernels) {
  add_families<float, define_error_functions, OpcodeFamily::error_function>(kernels.f32);
  add_families<double, define_error_functions, OpcodeFamily::error_function>(kernels.f64);
}

}  // namespace leangrad::detail::isa
