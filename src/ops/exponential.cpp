#include "leangrad/ops/exponential.hpp"

#include "kernel/function.hpp"

namespace leangrad::detail::fn {
namespace {

// The functions below share the first step when they meet in one kernel.
constinit const Function decay{"decay", 1, Typing::real, Opcode::decay};
constinit const Function softplus_given{"softplus", 2, Typing::real, Opcode::softplus_given};
constinit const Function sigmoid_given{"sigmoid", 2, Typing::real, Opcode::sigmoid_given};

}  // namespace

constinit const Function softplus{
    .name = "softplus",
    .formula = [](const At& at) { return softplus_given(at.a, decay(at.a)); },
    .adjoints = {[](const At& at) { return mul0(at.dy, sigmoid(at.a)); }},
};

// The derivative y (1 - y) would lose every digit in the upper tail.
constinit const Function sigmoid{
    .name = "sigmoid",
    .formula = [](const At& at) { return sigmoid_given(at.a, decay(at.a)); },
    .adjoints = {[](const At& at) { return mul0(at.dy, sigmoid(at.a) * sigmoid(-at.a)); }},
};

}  // namespace leangrad::detail::fn
