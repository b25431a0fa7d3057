// Exponentials and logarithms.
#include "cpu/isa/logarithm.hpp"
#include "cpu/isa/logistic.hpp"
#include "cpu/isa/loops.hpp"
#include "cpu/isa/sleef.hpp"

namespace leangrad::detail::isa {
namespace {

// log(1 + x) = log(u) - ((u - 1) - x) / u with u = 1 + x rounded. It is twice as fast as SLEEF's.
template <class V>
HWY_INLINE V corrected(V log_u, V x) {
  const V u = x + splat<V>(1);
  return log_u - ((u - splat<V>(1)) - x) / u;
}

template <class V>
HWY_INLINE V log1p(V x) {
  const V log_u = isa::log(x + splat<V>(1));
  return hn::IfThenElse(hn::IsFinite(log_u), corrected(log_u, x), log_u);
}

template <class V>
HWY_INLINE auto has_inlined_exp(V x) {
  return hn::Abs(x) <= splat<V>(650);
}

template <class V>
HWY_INLINE V exp(V x) {
  return patch(
      hn::Not(has_inlined_exp(x)), [&] { return sleef::exp(x); }, exp_of_negated(hn::Neg(x)));
}

template <class T>
constexpr void define_elementary(Definer<T>& define) {
  using V = Vector<T>;
  if constexpr (HWY_NATIVE_FMA && is_f64<V>) {
    define.mostly_usual(
        Opcode::exp, [](V a) { return exp(a); }, [](V a) { return has_inlined_exp(a); },
        [](V a) { return exp_of_negated(hn::Neg(a)); });
  } else {
    // In f32, or without fused multiply-adds, the inlined polynomial would err by more than one
    // ulp.
    define.costly(Opcode::exp, [](V a) { return sleef::exp(a); });
  }
  define.mostly_usual(
      Opcode::log, [](V a) { return isa::log(a); }, [](V a) { return is_positive_normal(a); },
      [](V a) { return log_of_normal(a); });
  define.mostly_usual(
      Opcode::log1p, [](V a) { return log1p(a); },
      [](V a) { return is_positive_normal(a + splat<V>(1)); },
      [](V a) { return corrected(log_of_normal(a + splat<V>(1)), a); });
  define.cheap(Opcode::decay, [](V a) { return decay(a); });
  define.summable(Opcode::softplus_given, [](V a, V b) { return softplus_given(a, b); });
  define.cheap(Opcode::sigmoid_given, [](V a, V b) { return sigmoid_given(a, b); });
}

}  // namespace

void add_elementary(Kernels& kernels) {
  add_families<float, define_elementary, OpcodeFamily::elementary, OpcodeFamily::logistic>(
      kernels.f32);
  add_families<double, define_elementary, OpcodeFamily::elementary, OpcodeFamily::logistic>(
      kernels.f64);
}

}  // namespace leangrad::detail::isa
