// Rounding to an integer.
#include "cpu/isa/loops.hpp"

namespace leangrad::detail::isa {
namespace {

template <class T>
void define_rounding(TypedKernels& table) {
  using V = Vector<T>;
  const Definer<T> define(table);
  define.cheap(Opcode::floor, [](V a) { return hn::Floor(a); });
  define.cheap(Opcode::ceil, [](V a) { return hn::Ceil(a); });
  define.cheap(Opcode::round, [](V a) { return hn::Round(a); });
}

}  // namespace

void add_rounding(Kernels& kernels) {
  define_rounding<float>(kernels.f32);
  define_rounding<double>(kernels.f64);
  const Definer<std::int64_t> define(kernels.i64);
  for (const Opcode opcode : {Opcode::floor, Opcode::ceil, Opcode::round}) {
    define.cheap(opcode, [](Vector<std::int64_t> a) { return a; });
  }
}

}  // namespace leangrad::detail::isa
