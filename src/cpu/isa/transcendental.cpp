// Powers, logarithms, and the circular and hyperbolic functions: SLEEF's, over their whole range.
#include <numbers>

#include "cpu/isa/loops.hpp"
#include "cpu/isa/piecewise_polynomial.hpp"
#include "cpu/isa/sleef.hpp"

namespace leangrad::detail::isa {
namespace {

// A square and its derivative are the common powers, and need no logarithm.
template <class V>
HWY_INLINE V pow(V base, V exponent) {
  const auto is_two = exponent == splat<V>(2);
  const auto is_general = hn::Not(hn::Or(is_two, exponent == splat<V>(1)));
  const auto general = [&] { return sleef::pow(base, exponent); };
  return patch(is_general, general, hn::IfThenElse(is_two, base * base, base));
}

// The power would magnify a rounding of exponent - 1, so then it divides by the base instead.
template <class V>
HWY_INLINE V pow_less_one(V base, V exponent) {
  const V one = splat<V>(1);
  const V lowered = exponent - one;
  const auto is_exact = hn::And(lowered + one == exponent, exponent - lowered == one);
  const auto can_divide = hn::And(hn::IsFinite(base), hn::Abs(base) > splat<V>(0));
  const auto divides = hn::AndNot(is_exact, can_divide);
  const V power = pow(base, hn::IfThenElse(divides, exponent, lowered));
  return patch(
      divides, [&] { return power / base; }, power);
}

// SLEEF's sinh and cosh overflow as soon as e^|x| does. There both are e^|x| / 2 in size.
template <class V>
HWY_INLINE auto exp_may_overflow(V x) {
  return hn::Abs(x) > splat<V>(is_f64<V> ? 709 : 88);
}

template <class V>
HWY_INLINE V half_exp(V x) {
  const V root = sleef::exp(splat<V>(0.5) * hn::Abs(x));
  return splat<V>(0.5) * root * root;
}

template <class V>
HWY_INLINE V sinh(V x) {
  const auto huge = [&] { return hn::CopySign(half_exp(x), x); };
  return patch(exp_may_overflow(x), huge, sleef::sinh(x));
}

template <class V>
HWY_INLINE V cosh(V x) {
  const auto huge = [&] { return half_exp(x); };
  return patch(exp_may_overflow(x), huge, sleef::cosh(x));
}

// SLEEF's asinh and acosh overflow as soon as x^2 does. Well before, both are log(2 |x|) in size.
constexpr double logarithmic_from = 0x1p60;

template <class V>
HWY_INLINE V log_of_twice(V x) {
  return sleef::log(x) + splat<V>(std::numbers::ln2);
}

template <class V>
HWY_INLINE V asinh(V x) {
  const auto huge = [&] { return hn::CopySign(log_of_twice(hn::Abs(x)), x); };
  return patch(hn::Abs(x) > splat<V>(logarithmic_from), huge, sleef::asinh(x));
}

template <class V>
HWY_INLINE V acosh(V x) {
  const auto huge = [&] { return log_of_twice(x); };
  return patch(x > splat<V>(logarithmic_from), huge, sleef::acosh(x));
}

// a b - product, exactly. Without a fused multiply-add it is Dekker's sum of half-width products.
template <class V>
HWY_INLINE V product_error(V a, V b, V product) {
#if HWY_NATIVE_FMA
  return hn::MulSub(a, b, product);
#else
  const auto upper_half = [](V x) {
    const V scaled = x * splat<V>(is_f64<V> ? 0x1p27 + 1 : 0x1p12 + 1);
    return scaled - (scaled - x);
  };
  const V a1 = upper_half(a);
  const V b1 = upper_half(b);
  return (a1 * b1 - product) + a1 * (b - b1) + (a - a1) * b1 + (a - a1) * (b - b1);
#endif
}

// e^(product + error) = e^product (1 + error), to every digit.
template <class V>
HWY_INLINE V exp_product(V a, V b) {
  const V product = a * b;
  const V rounded = sleef::exp(product);
  const V corrected = hn::MulAdd(rounded, product_error(a, b, product), rounded);
  return hn::IfThenElse(hn::IsFinite(corrected), corrected, rounded);
}

template <class T>
constexpr void define_transcendental(Definer<T>& define) {
  using V = Vector<T>;
  define.costly(Opcode::pow, [](V a, V b) { return pow(a, b); });
  define.costly(Opcode::pow_less_one, [](V a, V b) { return pow_less_one(a, b); });
  define.costly(Opcode::hypot, [](V a, V b) { return sleef::hypot(a, b); });
  define.costly(Opcode::exp_product, [](V a, V b) { return exp_product(a, b); });
  define.costly(Opcode::expm1, [](V a) { return sleef::expm1(a); });
  define.costly(Opcode::log2, [](V a) { return sleef::log2(a); });
  define.costly(Opcode::log10, [](V a) { return sleef::log10(a); });
  define.costly(Opcode::sin, [](V a) { return sleef::sin(a); });
  define.costly(Opcode::cos, [](V a) { return sleef::cos(a); });
  define.costly(Opcode::tan, [](V a) { return sleef::tan(a); });
  define.costly(Opcode::asin, [](V a) { return sleef::asin(a); });
  define.costly(Opcode::acos, [](V a) { return sleef::acos(a); });
  define.costly(Opcode::atan, [](V a) { return sleef::atan(a); });
  define.costly(Opcode::atan2, [](V a, V b) { return sleef::atan2(a, b); });
  define.costly(Opcode::sinh, [](V a) { return sinh(a); });
  define.costly(Opcode::cosh, [](V a) { return cosh(a); });
  define.costly(Opcode::asinh, [](V a) { return asinh(a); });
  define.costly(Opcode::acosh, [](V a) { return acosh(a); });
  define.costly(Opcode::atanh, [](V a) { return sleef::unless_tiny(a, sleef::atanh(a)); });
}

}  // namespace

void add_transcendental(Kernels& kernels) {
  add_families<float, define_transcendental, OpcodeFamily::transcendental>(kernels.f32);
  add_families<double, define_transcendental, OpcodeFamily::transcendental>(kernels.f64);
}

}  // namespace leangrad::detail::isa
