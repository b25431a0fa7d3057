#include "leangrad/ops/power.hpp"

#include "kernel/ir/function.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "ops/pointwise/partials.hpp"

namespace leangrad::detail::fn {
namespace {

// The mul0 in each partial gives the limits at a zero base: x^0 is flat in x, and 0^p is flat
// in p > 0.
constexpr auto in_exponent = [](const At& at) { return mul0(at.y, log(at.a)); };

constinit const Function pow_less_one = Function::of(
    Opcode::pow_less_one, [](const At& at) { return mul0(at.b - 1, pow_less_one(at.a, at.b - 1)); },
    in_exponent);

}  // namespace

constinit const Function pow = Function::of(
    Opcode::pow, [](const At& at) { return mul0(at.b, pow_less_one(at.a, at.b)); }, in_exponent);

constinit const Function square{
    .name = "square",
    .typing = Typing::arithmetic,
    .formula = [](const At& at) { return at.a * at.a; },
};

constinit const Function rsqrt{
    .name = "rsqrt",
    .formula = [](const At& at) { return 1 / sqrt(at.a); },
    .partials = {[](const At& at) { return -0.5 * abs(at.y) * at.y * at.y; }},
};

constinit const Function reciprocal{
    .name = "reciprocal",
    .formula = [](const At& at) { return 1 / at.a; },
    .partials = {[](const At& at) { return factors(at.y, -at.y); }},
};

constinit const Function hypot = Function::of(
    Opcode::hypot, [](const At& at) { return direction(at.a, at.b); },
    [](const At& at) { return direction(at.b, at.a); });

// It depends only on b / a, so it holds where the length is infinite or subnormal.
constinit const Function direction{
    .name = "direction",
    .arity = 2,
    .formula =
        [](const At& at) {
          return select(at.a == 0 && at.b == 0, 0, sign(at.a) / hypot(1, at.b / at.a));
        },
    .partials = {
        [](const At& at) { return factors(direction(at.b, at.a), angle_slope(at.a, at.b)); },
        [](const At& at) { return factors(at.y, -angle_slope(at.a, at.b)); }},
};

// A small point is magnified, exactly, so that no step on the way is subnormal.
Expr angle_slope(Expr a, Expr b) {
  const Expr scale = select(maximum(abs(a), abs(b)) < 1, 0x1p54, 1);
  const Expr length = hypot(scale * a, scale * b);
  return select(length == 0 || isinf(length), 0, scale * (scale * b) / length / length);
}

}  // namespace leangrad::detail::fn
