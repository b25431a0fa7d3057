// The shared formulas for exponentials and logarithms, on Highway's vectors.
#pragma once

#include "cpu/elementary_formulas.hpp"
#include "cpu/isa/simd.hpp"

namespace leangrad::detail::isa {

/// A vector with the operations that Elementary needs.
template <class T>
struct Operand {
  using Element = T;
  using Bits = hwy::MakeUnsigned<T>;
  using Mask = hn::Mask<Tag<T>>;
  using V = Operand;

  HWY_INLINE Operand(Vector<T> elements) : vector(elements) {}
  HWY_INLINE Operand(double number) : vector(splat<Vector<T>>(number)) {}

  HWY_INLINE static V from_bits(Vector<Bits> bits) { return hn::BitCast(Tag<T>(), bits); }
  HWY_INLINE static V from_bits(Bits bits) { return from_bits(hn::Set(Tag<Bits>(), bits)); }
  HWY_INLINE Vector<Bits> bits() const { return hn::BitCast(Tag<Bits>(), vector); }

  HWY_INLINE friend V operator+(V a, V b) { return hn::Add(a.vector, b.vector); }
  HWY_INLINE friend V operator-(V a, V b) { return hn::Sub(a.vector, b.vector); }
  HWY_INLINE friend V operator*(V a, V b) { return hn::Mul(a.vector, b.vector); }
  HWY_INLINE friend V operator/(V a, V b) { return hn::Div(a.vector, b.vector); }
  HWY_INLINE friend Mask operator<(V a, V b) { return hn::Lt(a.vector, b.vector); }
  HWY_INLINE friend V mul_add(V a, V b, V c) { return hn::MulAdd(a.vector, b.vector, c.vector); }
  HWY_INLINE friend V and_bits(V a, V b) { return hn::And(a.vector, b.vector); }
  HWY_INLINE friend V or_bits(V a, V b) { return hn::Or(a.vector, b.vector); }
  HWY_INLINE friend V add_bits(V a, V b) { return from_bits(hn::Add(a.bits(), b.bits())); }
  HWY_INLINE friend V sub_bits(V a, V b) { return from_bits(hn::Sub(a.bits(), b.bits())); }
  HWY_INLINE friend V shift_left(V a, int n) { return from_bits(hn::ShiftLeftSame(a.bits(), n)); }
  HWY_INLINE friend V shift_right(V a, int n) { return from_bits(hn::ShiftRightSame(a.bits(), n)); }

  // Given a NaN, x86 takes the second operand, but Arm takes the number.
  HWY_INLINE friend V at_least(V x, V limit) {
    return HWY_ARCH_X86 ? V(hn::Max(limit.vector, x.vector)) : select(x < limit, limit, x);
  }
  HWY_INLINE friend V at_most(V x, V limit) {
    return HWY_ARCH_X86 ? V(hn::Min(limit.vector, x.vector)) : select(limit < x, limit, x);
  }

  HWY_INLINE static Mask equal(V a, V b) { return hn::Eq(a.vector, b.vector); }
  HWY_INLINE static V select(Mask holds, V a, V b) {
    return hn::IfThenElse(holds, a.vector, b.vector);
  }

  Vector<T> vector;
};

template <class V>
using FormulasFor = Elementary<Operand<hn::TFromV<V>>>;

/// It takes a third of the time of SLEEF's, which carries two words through every step.
template <class V>
HWY_INLINE V log(V x) {
  return FormulasFor<V>::log(x).vector;
}

}  // namespace leangrad::detail::isa
