// Every derivative here is piecewise constant, so that the tape keeps bits and not values.
#include "leangrad/ops/piecewise.hpp"

#include "kernel/ir/function.hpp"

namespace leangrad::detail::fn {
namespace {

Expr is_within_bounds(const At& at) { return at.b <= at.a && at.a <= at.c; }

// It does too when the bounds cross.
Expr takes_upper_bound(const At& at) { return at.c < maximum(at.a, at.b); }

}  // namespace

constinit const Function floor = Function::of(Opcode::floor, Typing::arithmetic);
constinit const Function ceil = Function::of(Opcode::ceil, Typing::arithmetic);
constinit const Function round = Function::of(Opcode::round, Typing::arithmetic);

constinit const Function sign{
    .name = "sign",
    .typing = Typing::arithmetic,
    .formula = [](const At& at) { return select(at.a > 0, 1, select(at.a < 0, -1, at.a)); },
    .partials = {0},
};

constinit const Function relu{
    .name = "relu",
    .typing = Typing::arithmetic,
    .formula = [](const At& at) { return maximum(at.a, 0); },
    .partials = {[](const At& at) { return piecewise(at.a > 0, 1, 0); }},
};

constinit const Function clamp{
    .name = "clamp",
    .typing = Typing::arithmetic,
    .arity = 3,
    .formula = [](const At& at) { return minimum(maximum(at.a, at.b), at.c); },
    .partials = {[](const At& at) { return piecewise(is_within_bounds(at), 1, 0); },
                 [](const At& at) {
                   return piecewise(is_within_bounds(at), 0,
                                    piecewise(takes_upper_bound(at), 0, 1));
                 },
                 [](const At& at) { return piecewise(takes_upper_bound(at), 1, 0); }},
};

constinit const Function clamp_min{
    .name = "clamp_min",
    .typing = Typing::arithmetic,
    .arity = 2,
    .formula = [](const At& at) { return maximum(at.a, at.b); },
    .partials = {[](const At& at) { return piecewise(at.b <= at.a, 1, 0); },
                 [](const At& at) { return piecewise(at.b <= at.a, 0, 1); }},
};

constinit const Function clamp_max{
    .name = "clamp_max",
    .typing = Typing::arithmetic,
    .arity = 2,
    .formula = [](const At& at) { return minimum(at.a, at.b); },
    .partials = {[](const At& at) { return piecewise(at.a <= at.b, 1, 0); },
                 [](const At& at) { return piecewise(at.a <= at.b, 0, 1); }},
};

}  // namespace leangrad::detail::fn
