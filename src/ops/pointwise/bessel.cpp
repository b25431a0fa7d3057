#include "kernel/ir/function.hpp"
#include "leangrad/ops/gamma.hpp"

namespace leangrad::detail::fn {
namespace {

// The derivatives of order a, at b. Those written with i0e and i1e alone would cancel for large b.
constinit const Function i0e_derivative =
    Function::of(Opcode::i0e, 0, [](const At& at) { return i0e_derivative(at.a + 1, at.b); });
constinit const Function i1e_derivative =
    Function::of(Opcode::i1e, 0, [](const At& at) { return i1e_derivative(at.a + 1, at.b); });

}  // namespace

constinit const Function i0e{
    .name = "i0e",
    .formula = [](const At& at) { return i0e_derivative(0, at.a); },
};

constinit const Function i1e{
    .name = "i1e",
    .formula = [](const At& at) { return i1e_derivative(0, at.a); },
};

}  // namespace leangrad::detail::fn
