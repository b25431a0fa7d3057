#include "leangrad/ops/trigonometric.hpp"

#include "kernel/ir/function.hpp"
#include "leangrad/ops/power.hpp"
#include "ops/pointwise/partials.hpp"

namespace leangrad::detail::fn {
namespace {

// The factors keep its digits near 1, and the stated derivative keeps its own near 0.
constinit const Function one_minus_square{
    .name = "one_minus_square",
    .formula = [](const At& at) { return (1 - at.a) * (1 + at.a); },
    .partials = {[](const At& at) { return -2 * at.a; }},
};

// 1 - tanh^2 would lose every digit in both tails.
constinit const Function sech_squared{
    .name = "sech_squared",
    .formula =
        [](const At& at) {
          const Expr decay = exp(-2 * abs(at.a));
          return 4 * decay / square(1 + decay);
        },
    .partials = {[](const At& at) { return -2 * at.y * tanh(at.a); }},
};

}  // namespace

constinit const Function sin = Function::of(Opcode::sin, [](const At& at) { return cos(at.a); });

constinit const Function cos = Function::of(Opcode::cos, [](const At& at) { return -sin(at.a); });

constinit const Function tan =
    Function::of(Opcode::tan, [](const At& at) { return 1 + square(at.y); });

constinit const Function asin =
    Function::of(Opcode::asin, [](const At& at) { return rsqrt(one_minus_square(at.a)); });

constinit const Function acos =
    Function::of(Opcode::acos, [](const At& at) { return -rsqrt(one_minus_square(at.a)); });

constinit const Function atan =
    Function::of(Opcode::atan, [](const At& at) { return 1 / (1 + square(at.a)); });

constinit const Function atan2 = Function::of(
    Opcode::atan2, [](const At& at) { return angle_slope(at.a, at.b); },
    [](const At& at) { return -angle_slope(at.b, at.a); });

constinit const Function sinh = Function::of(Opcode::sinh, [](const At& at) { return cosh(at.a); });

constinit const Function cosh = Function::of(Opcode::cosh, [](const At& at) { return sinh(at.a); });

constinit const Function tanh =
    Function::of(Opcode::tanh, [](const At& at) { return sech_squared(at.a); });

constinit const Function asinh =
    Function::of(Opcode::asinh, [](const At& at) { return 1 / hypot(at.a, 1); });

constinit const Function acosh =
    Function::of(Opcode::acosh, [](const At& at) { return rsqrt(at.a - 1) * rsqrt(at.a + 1); });

constinit const Function atanh =
    Function::of(Opcode::atanh, [](const At& at) { return 1 / one_minus_square(at.a); });

}  // namespace leangrad::detail::fn
