#include "leangrad/ops/logic.hpp"

#include "kernel/ir/function.hpp"

namespace leangrad::detail::fn {

constinit const Function logical_xor{"logical_xor", Opcode::not_equal, Typing::logical};

constinit const Function isnan{
    .name = "isnan",
    .typing = Typing::comparison,
    .formula = [](const At& at) { return not_equal(at.a, at.a); },
};

// A comparison with infinity would turn a program on integers into one on reals.
constinit const Function isfinite{
    .name = "isfinite",
    .typing = Typing::comparison,
    .formula = [](const At& at) { return sub(at.a, at.a) == 0; },
};

constinit const Function isinf{
    .name = "isinf",
    .typing = Typing::comparison,
    .formula = [](const At& at) { return !(isfinite(at.a) || isnan(at.a)); },
};

}  // namespace leangrad::detail::fn
