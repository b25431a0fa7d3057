#include "leangrad/ops/trigonometric.hpp"

#include "kernel/ir/function.hpp"
#include "leangrad/ops/power.hpp"
#include "ops/pointwise/partials.hpp"

namespace leangrad::detail::fn {
namespace {

// The factors keep its digits near 1, and the adjoint keeps its derivative's near 0.
constinit const Function one_minus_square{
    .name = "one_minus_square",
    .formula = [](const At& at) { return (1 - at.a) * (1 + at.a); },
    .adjoints = {[](const At& at) { return mul0(at.dy, -2 * at.a); }},
};

// 1 - tanh^2 would lose every digit in both tails.
constinit const Function sech_squared{
    .name = "sech_squared",
    .formula =
        [](const At& at) {
          const Expr decay = exp(-2 * abs(at.a));
          return 4 * decay / square(1 + decay);
        },
    .adjoints = {[](const At& at) { return mul0(at.dy, -2 * at.y * tanh(at.a)); }},
};

}  // namespace

constinit const Function sin{
    .name = "sin",
    .opcode = Opcode::sin,
    .adjoints = {[](const At& at) { return mul0(at.dy, cos(at.a)); }},
};

constinit const Function cos{
    .name = "cos",
    .opcode = Opcode::cos,
    .adjoints = {[](const At& at) { return -mul0(at.dy, sin(at.a)); }},
};

constinit const Function tan{
    .name = "tan",
    .opcode = Opcode::tan,
    .adjoints = {[](const At& at) { return mul0(at.dy, 1 + square(at.y)); }},
};

constinit const Function asin{
    .name = "asin",
    .opcode = Opcode::asin,
    .adjoints = {[](const At& at) { return mul0(at.dy, rsqrt(one_minus_square(at.a))); }},
};

constinit const Function acos{
    .name = "acos",
    .opcode = Opcode::acos,
    .adjoints = {[](const At& at) { return -mul0(at.dy, rsqrt(one_minus_square(at.a))); }},
};

constinit const Function atan{
    .name = "atan",
    .opcode = Opcode::atan,
    .adjoints = {[](const At& at) { return mul0(at.dy, 1 / (1 + square(at.a))); }},
};

constinit const Function atan2{
    .name = "atan2",
    .arity = 2,
    .opcode = Opcode::atan2,
    .adjoints = {[](const At& at) { return mul0(at.dy, angle_slope(at.a, at.b)); },
                 [](const At& at) { return -mul0(at.dy, angle_slope(at.b, at.a)); }},
};

constinit const Function sinh{
    .name = "sinh",
    .opcode = Opcode::sinh,
    .adjoints = {[](const At& at) { return mul0(at.dy, cosh(at.a)); }},
};

constinit const Function cosh{
    .name = "cosh",
    .opcode = Opcode::cosh,
    .adjoints = {[](const At& at) { return mul0(at.dy, sinh(at.a)); }},
};

constinit const Function tanh{
    .name = "tanh",
    .opcode = Opcode::tanh,
    .adjoints = {[](const At& at) { return mul0(at.dy, sech_squared(at.a)); }},
};

constinit const Function asinh{
    .name = "asinh",
    .opcode = Opcode::asinh,
    .adjoints = {[](const At& at) { return mul0(at.dy, 1 / hypot(at.a, 1)); }},
};

constinit const Function acosh{
    .name = "acosh",
    .opcode = Opcode::acosh,
    .adjoints = {[](const At& at) { return mul0(at.dy, rsqrt(at.a - 1) * rsqrt(at.a + 1)); }},
};

constinit const Function atanh{
    .name = "atanh",
    .opcode = Opcode::atanh,
    .adjoints = {[](const At& at) { return mul0(at.dy, 1 / one_minus_square(at.a)); }},
};

}  // namespace leangrad::detail::fn
