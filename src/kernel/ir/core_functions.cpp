// The functions that the passes themselves use, each with its partial derivatives.
#include "kernel/ir/flush.hpp"
#include "kernel/ir/function.hpp"

namespace leangrad::detail::fn {
namespace {

using enum Typing;

constexpr auto the_first = [](const At& at) { return at.a; };
constexpr auto the_second = [](const At& at) { return at.b; };

// A tie shares the cotangent equally. Two bits decide it.
auto if_less(Expr a, Expr b) { return piecewise(a < b, 1, piecewise(b < a, 0, 0.5)); }
constexpr auto if_a_is_less = [](const At& at) { return if_less(at.a, at.b); };
constexpr auto if_b_is_less = [](const At& at) { return if_less(at.b, at.a); };

}  // namespace

constinit const Function input = Function::of(Opcode::input, arithmetic);
constinit const Function constant = Function::of(Opcode::constant, arithmetic);

constinit const Function neg = Function::of(Opcode::neg, arithmetic, -1);
constinit const Function add = Function::of(Opcode::add, arithmetic, 1, 1);
constinit const Function sub = Function::of(Opcode::sub, arithmetic, 1, -1);
constinit const Function mul = Function::of(Opcode::mul, arithmetic, the_second, the_first);
constinit const Function mul0 = Function::of(Opcode::mul0, arithmetic, the_second, the_first);
constinit const Function div = Function::of(
    Opcode::div, [](const At& at) { return 1 / at.b; },
    [](const At& at) { return factors(at.y, -(1 / at.b)); });

constinit const Function abs = Function::of(Opcode::abs, arithmetic, [](const At& at) {
  return piecewise(at.a > 0, 1, piecewise(at.a < 0, -1, 0));
});
constinit const Function flush = Function::of(Opcode::flush, 1, 0);
constinit const Function minimum =
    Function::of(Opcode::minimum, arithmetic, if_a_is_less, if_b_is_less);
constinit const Function maximum =
    Function::of(Opcode::maximum, arithmetic, if_b_is_less, if_a_is_less);

constinit const Function sqrt = Function::of(Opcode::sqrt, [](const At& at) { return 0.5 / at.y; });
constinit const Function exp = Function::of(Opcode::exp, [](const At& at) { return at.y; });
constinit const Function log = Function::of(Opcode::log, [](const At& at) { return 1 / at.a; });
constinit const Function log1p =
    Function::of(Opcode::log1p, [](const At& at) { return 1 / (1 + at.a); });

constinit const Function equal{"eq", Opcode::equal, comparison};
constinit const Function not_equal{"ne", Opcode::not_equal, comparison};
constinit const Function less{"lt", Opcode::less, comparison};
constinit const Function less_equal{"le", Opcode::less_equal, comparison};
constinit const Function greater{"gt", Opcode::formula, comparison, 2,
                                 [](const At& at) { return at.b < at.a; }};
constinit const Function greater_equal{"ge", Opcode::formula, comparison, 2,
                                       [](const At& at) { return at.b <= at.a; }};

constinit const Function logical_not = Function::of(Opcode::logical_not, logical);
constinit const Function logical_and = Function::of(Opcode::logical_and, logical);
constinit const Function logical_or = Function::of(Opcode::logical_or, logical);

constinit const Function select{
    .name = "where",
    .opcode = Opcode::select,
    .typing = selection,
    .partials = {0, [](const At& at) { return piecewise(at.a, 1, 0); },
                 [](const At& at) { return piecewise(at.a, 0, 1); }},
};

}  // namespace leangrad::detail::fn
