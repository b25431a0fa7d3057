// Exponentials and logarithms.
#include "cpu/isa/elementary.hpp"

#include "cpu/isa/loops.hpp"
#include "cpu/isa/sleef.hpp"

namespace leangrad::detail::isa {
namespace {

template <class V>
HWY_INLINE auto is_positive_normal(V x) {
  using Limits = std::numeric_limits<hn::TFromV<V>>;
  return hn::And(x >= splat<V>(Limits::min()), x <= splat<V>(Limits::max()));
}

template <class T>
constexpr void define_elementary(Definer<T>& define) {
  using V = Vector<T>;
  using Formulas = FormulasFor<V>;
  if constexpr (HWY_NATIVE_FMA) {
    define.cheap(Opcode::exp, [](V a) { return Formulas::exp(a).vector; });
    define.cheap(Opcode::tanh, [](V a) { return Formulas::tanh(a).vector; });
  } else {
    // Without fused multiply-adds, the formulas would err by more than one ulp.
    define.costly(Opcode::exp, [](V a) { return sleef::exp(a); });
    define.costly(Opcode::tanh, [](V a) { return sleef::unless_tiny(a, sleef::tanh(a)); });
  }
  define.mostly_usual(
      Opcode::log, [](V a) { return Formulas::log(a).vector; },
      [](V a) { return is_positive_normal(a); }, [](V a) { return Formulas::usual_log(a).vector; });
  define.mostly_usual(
      Opcode::log1p, [](V a) { return Formulas::log1p(a).vector; },
      [](V a) { return is_positive_normal(a + splat<V>(1)); },
      [](V a) { return Formulas::usual_log1p(a).vector; });
  define.cheap(Opcode::decay, [](V a) { return Formulas::decay(a).vector; });
  define.summable(Opcode::softplus_given,
                  [](V a, V b) { return Formulas::softplus_given(a, b).vector; });
  define.cheap(Opcode::sigmoid_given,
               [](V a, V b) { return Formulas::sigmoid_given(a, b).vector; });
}

}  // namespace

void add_elementary(Kernels& kernels) {
  add_families<float, define_elementary, OpcodeFamily::elementary, OpcodeFamily::logistic>(
      kernels.f32);
  add_families<double, define_elementary, OpcodeFamily::elementary, OpcodeFamily::logistic>(
      kernels.f64);
}

}  // namespace leangrad::detail::isa
