#include "cpu/pointwise/tail_kernels.hpp"

#include <algorithm>
#include <span>

#include "cpu/pointwise/cell.hpp"
#include "kernel/special/tail_fractions.hpp"

namespace leangrad::detail {
namespace {

template <class T, double (*f)(double, double, double)>
void map(const Source& a, const Source& b, const Source& c, const Pass& pass) {
  const auto result_at = [&](std::size_t i) {
    const auto read = [i](const Source& x) {
      return static_cast<const T*>(x.data)[x.uniform ? 0 : i];
    };
    return static_cast<T>(f(read(a), read(b), read(c)));
  };
  const std::span out(static_cast<T*>(pass.out), pass.n);
  if (a.uniform && b.uniform && c.uniform) {
    std::ranges::fill(out, result_at(0));
    return;
  }
  // The result may overwrite a uniform operand, so the first element comes last.
  for (std::size_t i = pass.n; i-- > 0;) out[i] = result_at(i);
}

template <class T>
void add_typed(TypedKernels& table) {
  using fractions::beta_tail, fractions::gamma_tail;
  table.map[index(Opcode::gamma_tail)] = map<T, gamma_tail<>>;
  table.map[index(Opcode::gamma_tail_a)] = map<T, gamma_tail<true>>;
  table.map[index(Opcode::gamma_tail_aa)] = map<T, gamma_tail<true, true>>;
  table.map[index(Opcode::beta_tail)] = map<T, beta_tail<>>;
  table.map[index(Opcode::beta_tail_a)] = map<T, beta_tail<true>>;
  table.map[index(Opcode::beta_tail_b)] = map<T, beta_tail<false>>;
  table.map[index(Opcode::beta_tail_aa)] = map<T, beta_tail<true, true>>;
  table.map[index(Opcode::beta_tail_ab)] = map<T, beta_tail<true, false>>;
  table.map[index(Opcode::beta_tail_bb)] = map<T, beta_tail<false, false>>;
}

}  // namespace

void add_tail_kernels(Kernels& kernels) {
  add_typed<float>(kernels.f32);
  add_typed<double>(kernels.f64);
}

}  // namespace leangrad::detail
