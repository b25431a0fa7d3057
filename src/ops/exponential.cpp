#include "leangrad/ops/exponential.hpp"

#include "kernel/function.hpp"

namespace leangrad::detail::fn {
namespace {

// It never overflows, and the functions below share it when they meet in one kernel.
Expr decay(Expr x) { return exp(-abs(x)); }

}  // namespace

constinit const Function softplus{
    .name = "softplus",
    .formula = [](const At& at) { return maximum(at.a, 0) + log1p(decay(at.a)); },
    .adjoints = {[](const At& at) { return mul0(at.dy, sigmoid(at.a)); }},
};

// The derivative y (1 - y) would lose every digit in the upper tail.
constinit const Function sigmoid{
    .name = "sigmoid",
    .formula = [](const At& at) { return select(at.a < 0, decay(at.a), 1) / (1 + decay(at.a)); },
    .adjoints = {[](const At& at) { return mul0(at.dy, sigmoid(at.a) * sigmoid(-at.a)); }},
};

}  // namespace leangrad::detail::fn
