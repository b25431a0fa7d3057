// Every adjoint here selects on predicates, so that the tape keeps bits and not values.
#include "leangrad/ops/piecewise.hpp"

#include "kernel/ir/function.hpp"
#include "ops/pointwise/partials.hpp"

namespace leangrad::detail::fn {
namespace {

Expr is_within_bounds(const At& at) { return at.b <= at.a && at.a <= at.c; }

// It does too when the bounds cross.
Expr takes_upper_bound(const At& at) { return at.c < maximum(at.a, at.b); }

}  // namespace

constinit const Function floor{"floor", 1, Typing::arithmetic, Opcode::floor};
constinit const Function ceil{"ceil", 1, Typing::arithmetic, Opcode::ceil};
constinit const Function round{"round", 1, Typing::arithmetic, Opcode::round};

constinit const Function sign{
    .name = "sign",
    .typing = Typing::arithmetic,
    .formula = [](const At& at) { return select(at.a > 0, 1, select(at.a < 0, -1, at.a)); },
    .adjoints = {flat},
};

constinit const Function relu{
    .name = "relu",
    .typing = Typing::arithmetic,
    .formula = [](const At& at) { return maximum(at.a, 0); },
    .adjoints = {[](const At& at) { return select(at.a > 0, at.dy, 0); }},
};

constinit const Function clamp{
    .name = "clamp",
    .arity = 3,
    .typing = Typing::arithmetic,
    .formula = [](const At& at) { return minimum(maximum(at.a, at.b), at.c); },
    .adjoints = {[](const At& at) { return select(is_within_bounds(at), at.dy, 0); },
                 [](const At& at) {
                   return select(is_within_bounds(at), 0, select(takes_upper_bound(at), 0, at.dy));
                 },
                 [](const At& at) { return select(takes_upper_bound(at), at.dy, 0); }},
};

constinit const Function clamp_min{
    .name = "clamp_min",
    .arity = 2,
    .typing = Typing::arithmetic,
    .formula = [](const At& at) { return maximum(at.a, at.b); },
    .adjoints = {[](const At& at) { return select(at.b <= at.a, at.dy, 0); },
                 [](const At& at) { return select(at.b <= at.a, 0, at.dy); }},
};

constinit const Function clamp_max{
    .name = "clamp_max",
    .arity = 2,
    .typing = Typing::arithmetic,
    .formula = [](const At& at) { return minimum(at.a, at.b); },
    .adjoints = {[](const At& at) { return select(at.a <= at.b, at.dy, 0); },
                 [](const At& at) { return select(at.a <= at.b, 0, at.dy); }},
};

}  // namespace leangrad::detail::fn
