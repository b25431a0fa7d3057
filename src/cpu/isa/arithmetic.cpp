// The primitives that take a few machine instructions each.
#include "cpu/isa/loops.hpp"

namespace leangrad::detail::isa {
namespace {

template <class V>
HWY_INLINE auto is_zero(V v) {
  return hn::Eq(v, splat<V>(0));
}

template <class V>
HWY_INLINE V times(V a, V b) {
  if constexpr (std::is_integral_v<hn::TFromV<V>>) {
    const Tag<std::uint64_t> as_unsigned;
    return hn::BitCast(hn::DFromV<V>(), hn::BitCast(as_unsigned, a) * hn::BitCast(as_unsigned, b));
  } else {
    return hn::Mul(a, b);
  }
}

template <class V>
HWY_INLINE V times_or_zero(V a, V b) {
  return hn::IfThenZeroElse(hn::Or(is_zero(a), is_zero(b)), times(a, b));
}

// `value` where a <= b is `Holds`, and zero elsewhere. Highway has no Le for integers.
template <bool Holds, class V>
HWY_INLINE V if_less_equal(V a, V b, V value) {
  if constexpr (std::is_integral_v<hn::TFromV<V>>) {
    return Holds ? hn::IfThenZeroElse(hn::Lt(b, a), value)
                 : hn::IfThenElseZero(hn::Lt(b, a), value);
  } else {
    return Holds ? hn::IfThenElseZero(hn::Le(a, b), value)
                 : hn::IfThenZeroElse(hn::Le(a, b), value);
  }
}

// The machine's minimum and maximum drop a NaN in one operand; ours keep it.
template <class V>
HWY_INLINE V keeping_nan(V a, V b, V result) {
  if constexpr (std::is_integral_v<hn::TFromV<V>>) {
    return result;
  } else {
    return hn::IfThenElse(hn::Or(hn::IsNaN(a), hn::IsNaN(b)), hn::Add(a, b), result);
  }
}

template <class T>
constexpr void define_comparisons(Definer<T>& define) {
  using V = Vector<T>;
  define.cheap(Opcode::equal,
               [](V a, V b) { return hn::IfThenElseZero(hn::Eq(a, b), splat<V>(1)); });
  // Highway's own Ne is false for NaN.
  define.cheap(Opcode::not_equal,
               [](V a, V b) { return hn::IfThenZeroElse(hn::Eq(a, b), splat<V>(1)); });
  define.cheap(Opcode::less,
               [](V a, V b) { return hn::IfThenElseZero(hn::Lt(a, b), splat<V>(1)); });
  define.cheap(Opcode::less_equal, [](V a, V b) { return if_less_equal<true>(a, b, splat<V>(1)); });
  define.summable(Opcode::unless_equal,
                  [](V a, V b, V c) { return hn::IfThenZeroElse(hn::Eq(a, b), c); });
  define.summable(Opcode::unless_less,
                  [](V a, V b, V c) { return hn::IfThenZeroElse(hn::Lt(a, b), c); });
  define.summable(Opcode::unless_less_equal,
                  [](V a, V b, V c) { return if_less_equal<false>(a, b, c); });
  define.cheap(Opcode::logical_not, [](V a) { return hn::Xor(a, splat<V>(1)); });
  define.cheap(Opcode::logical_and, [](V a, V b) { return hn::And(a, b); });
  define.cheap(Opcode::logical_or, [](V a, V b) { return hn::Or(a, b); });
  define.summable(Opcode::select,
                  [](V condition, V a, V b) { return hn::IfThenElse(is_zero(condition), b, a); });
}

template <class T>
constexpr void define_arithmetic(Definer<T>& define) {
  using V = Vector<T>;
  define_comparisons(define);
  define.summable(Opcode::copy, [](V a) { return a; });
  define.cheap(Opcode::neg, [](V a) { return hn::Neg(a); });
  define.cheap(Opcode::abs, [](V a) { return hn::Abs(a); });
  define.cheap(Opcode::flush,
               [](V a, V b) { return hn::IfThenZeroElse(hn::Lt(hn::Abs(a), b), a); });
  define.cheap(Opcode::add, [](V a, V b) { return hn::Add(a, b); });
  define.cheap(Opcode::sub, [](V a, V b) { return hn::Sub(a, b); });
  define.summable(Opcode::mul, [](V a, V b) { return times(a, b); });
  define.summable(Opcode::mul0, [](V a, V b) { return times_or_zero(a, b); });
  define.cheap(Opcode::sub_mul0, [](V a, V b, V c) { return times_or_zero(hn::Sub(a, b), c); });
  define.summable(Opcode::mul_where,
                  [](V a, V b, V c) { return hn::IfThenZeroElse(is_zero(c), times(a, b)); });
  define.cheap(Opcode::minimum, [](V a, V b) { return keeping_nan(a, b, hn::Min(a, b)); });
  define.cheap(Opcode::maximum, [](V a, V b) { return keeping_nan(a, b, hn::Max(a, b)); });

  // These save a pass, but not a rounding: a fused r * r - x * x is negative for half of all r = x.
  const auto mul_add = [](V a, V b, V c) { return hn::Add(times(a, b), c); };
  const auto mul_sub = [](V a, V b, V c) { return hn::Sub(times(a, b), c); };
  const auto neg_mul_add = [](V a, V b, V c) { return hn::Sub(c, times(a, b)); };
  if constexpr (std::is_integral_v<T>) {
    define.costly(Opcode::mul_add, mul_add);
    define.costly(Opcode::mul_sub, mul_sub);
    define.costly(Opcode::neg_mul_add, neg_mul_add);
    for (const Opcode rounding : {Opcode::floor, Opcode::ceil, Opcode::round})
      define.cheap(rounding, [](V a) { return a; });
  } else {
    define.cheap(Opcode::mul_add, mul_add);
    define.cheap(Opcode::mul_sub, mul_sub);
    define.cheap(Opcode::neg_mul_add, neg_mul_add);
    define.cheap(Opcode::floor, [](V a) { return hn::Floor(a); });
    define.cheap(Opcode::ceil, [](V a) { return hn::Ceil(a); });
    define.cheap(Opcode::round, [](V a) { return hn::Round(a); });
    define.costly(Opcode::div, [](V a, V b) { return hn::Div(a, b); });
    define.costly(Opcode::sqrt, [](V a) { return hn::Sqrt(a); });
  }
}

}  // namespace

void add_arithmetic(Kernels& kernels) {
  if constexpr (defines_every_kernel)
    add_families<std::int64_t, define_arithmetic, OpcodeFamily::arithmetic>(kernels.i64);
  add_families<float, define_arithmetic, OpcodeFamily::arithmetic>(kernels.f32);
  add_families<double, define_arithmetic, OpcodeFamily::arithmetic>(kernels.f64);
}

}  // namespace leangrad::detail::isa
