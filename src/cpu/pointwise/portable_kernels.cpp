#include "cpu/pointwise/portable_kernels.hpp"

#include <algorithm>
#include <span>

#include "cpu/pointwise/cell.hpp"
#include "kernel/ir/interpreter.hpp"

namespace leangrad::detail {
namespace {

template <class T, Opcode opcode>
void map(const Source& a, const Source& b, const Source& c, const Pass& pass) {
  const auto result_at = [&](std::size_t i) {
    const auto read = [i](const Source& x) {
      return static_cast<const T*>(x.data)[x.uniform ? 0 : i];
    };
    return static_cast<T>(meaning_of<opcode, double>(read(a), read(b), read(c)));
  };
  const std::span out(static_cast<T*>(pass.out), pass.n);
  if (a.uniform && b.uniform && c.uniform) {
    std::ranges::fill(out, result_at(0));
    return;
  }
  // The result may overwrite a uniform operand, so the first element comes last.
  for (std::size_t i = pass.n; i-- > 0;) out[i] = result_at(i);
}

}  // namespace

void add_portable_kernels(Kernels& kernels) {
#define LEANGRAD_ADD(name, ...)                                    \
  kernels.f32.map[index(Opcode::name)] = map<float, Opcode::name>; \
  kernels.f64.map[index(Opcode::name)] = map<double, Opcode::name>;
  LEANGRAD_PORTABLE_OPCODES(LEANGRAD_ADD)
#undef LEANGRAD_ADD
}

}  // namespace leangrad::detail
