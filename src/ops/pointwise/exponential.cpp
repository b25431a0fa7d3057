#include "leangrad/ops/exponential.hpp"

#include <numbers>

#include "kernel/ir/function.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "ops/pointwise/excess.hpp"

namespace leangrad::detail::fn {
namespace {

using std::numbers::ln2, std::numbers::log10e, std::numbers::log2e;

// The functions below share the first step when they meet in one kernel.
constinit const Function decay = Function::of(Opcode::decay);
constinit const Function softplus_given = Function::of(Opcode::softplus_given);
constinit const Function sigmoid_given = Function::of(Opcode::sigmoid_given);

// p / (1 - p) with p = e^a <= 1. It is +inf at either zero.
constinit const Function odds{
    .name = "odds",
    .formula = [](const At& at) { return 1 / expm1(abs(at.a)); },
    .partials = {[](const At& at) { return at.y * (1 + at.y); }},
};

// a / b, and 0 where a is. Unlike mul0(a, 1 / b) it holds for a subnormal b.
constinit const Function div0{
    .name = "div0",
    .arity = 2,
    .formula = [](const At& at) { return select(at.a == 0, 0, at.a / at.b); },
    .partials = {[](const At& at) { return [=](Expr dy) { return div0(dy, at.b); }; },
                 [](const At& at) { return -div0(at.y, at.b); }},
};

Expr a_times(Expr logarithm, const At& at) {
  return select(at.a == 0 && !isnan(at.b), 0, at.a * logarithm);
}

}  // namespace

// Differentiating the select would lose the curvature at a tie.
constinit const Function excess{
    .name = "excess",
    .arity = 2,
    .formula = [](const At& at) { return select(at.a == at.b, 0, at.a - at.b); },
    .partials = {1, -1},
};

// The derivative y + 1 would lose every digit in the lower tail.
constinit const Function expm1 =
    Function::of(Opcode::expm1, [](const At& at) { return exp(at.a); });

constinit const Function log2 =
    Function::of(Opcode::log2, [](const At& at) { return log2e / at.a; });

constinit const Function log10 =
    Function::of(Opcode::log10, [](const At& at) { return log10e / at.a; });

// Each form is used where the smaller of e^a and 1 - e^a is the one that it computes.
constinit const Function log1mexp{
    .name = "log1mexp",
    .formula =
        [](const At& at) { return select(at.a > -ln2, log(-expm1(at.a)), log1p(-exp(at.a))); },
    .partials = {[](const At& at) { return -odds(at.a); }},
};

constinit const Function logaddexp{
    .name = "logaddexp",
    .arity = 2,
    .formula =
        [](const At& at) {
          return maximum(at.a, at.b) + softplus_given(0, decay(excess(at.a, at.b)));
        },
    .partials = {[](const At& at) { return sigmoid(excess(at.a, at.b)); },
                 [](const At& at) { return sigmoid(-excess(at.a, at.b)); }},
};

constinit const Function xlogy{
    .name = "xlogy",
    .arity = 2,
    .formula = [](const At& at) { return a_times(log(at.b), at); },
    .partials = {[](const At& at) { return log(at.b); },
                 [](const At& at) { return div0(at.a, at.b); }},
};

constinit const Function xlog1py{
    .name = "xlog1py",
    .arity = 2,
    .formula = [](const At& at) { return a_times(log1p(at.b), at); },
    .partials = {[](const At& at) { return log1p(at.b); },
                 [](const At& at) { return div0(at.a, 1 + at.b); }},
};

constinit const Function softplus{
    .name = "softplus",
    .formula = [](const At& at) { return softplus_given(at.a, decay(at.a)); },
    .partials = {[](const At& at) { return sigmoid(at.a); }},
};

// The derivative y (1 - y) would lose every digit in the upper tail.
constinit const Function sigmoid{
    .name = "sigmoid",
    .formula = [](const At& at) { return sigmoid_given(at.a, decay(at.a)); },
    .partials = {[](const At& at) { return sigmoid(at.a) * sigmoid(-at.a); }},
};

constinit const Function logsigmoid{
    .name = "logsigmoid",
    .formula = [](const At& at) { return -softplus(-at.a); },
};

// From 1/4 on, 2p - 1 is exact, and log1p keeps the digits of the root at 1/2.
constinit const Function logit{
    .name = "logit",
    .formula =
        [](const At& at) {
          const Expr p = at.a;
          return select(p < 0.25, log(p / (1 - p)), log1p((2 * p - 1) / (1 - p)));
        },
    .partials = {[](const At& at) { return 1 / (at.a * (1 - at.a)); }},
};

constinit const Function clamped_logit{
    .name = "logit",
    .arity = 2,
    .formula = [](const At& at) { return logit(clamp(at.a, at.b, 1 - at.b)); },
};

}  // namespace leangrad::detail::fn
