// Each primitive, with its derivatives written once as IR.
#include "kernel/ir/function.hpp"

namespace leangrad::detail::fn {
namespace {

Expr unchanged(const At& at) { return at.dy; }
Expr negated(const At& at) { return -at.dy; }
Expr times_a(const At& at) { return mul0(at.dy, at.a); }
Expr times_b(const At& at) { return mul0(at.dy, at.b); }

// All of dy where one argument is the smaller, and half of it at a tie. Two bits decide it.
Expr if_a_is_less(const At& at) {
  return select(at.a < at.b, at.dy, select(at.b < at.a, 0, 0.5 * at.dy));
}
Expr if_b_is_less(const At& at) { return if_a_is_less({at.b, at.a, at.c, at.y, at.dy}); }

}  // namespace

constinit const Function input{"input", 0, Typing::arithmetic, Opcode::input};
constinit const Function constant{"constant", 0, Typing::arithmetic, Opcode::constant};

constinit const Function neg{"neg", 1, Typing::arithmetic, Opcode::neg, nullptr, {negated}};
constinit const Function add{"add",       2,       Typing::arithmetic,
                             Opcode::add, nullptr, {unchanged, unchanged}};
constinit const Function sub{"sub",       2,       Typing::arithmetic,
                             Opcode::sub, nullptr, {unchanged, negated}};
constinit const Function mul{"mul",       2,       Typing::arithmetic,
                             Opcode::mul, nullptr, {times_b, times_a}};
constinit const Function mul0{"mul0",       2,       Typing::arithmetic,
                              Opcode::mul0, nullptr, {times_b, times_a}};

constinit const Function div{
    .name = "div",
    .arity = 2,
    .opcode = Opcode::div,
    .adjoints = {[](const At& at) { return mul0(at.dy, 1 / at.b); },
                 [](const At& at) { return -mul0(mul0(at.dy, at.y), 1 / at.b); }},
};

constinit const Function abs{
    .name = "abs",
    .typing = Typing::arithmetic,
    .opcode = Opcode::abs,
    .adjoints = {[](const At& at) { return select(at.a > 0, at.dy, select(at.a < 0, -at.dy, 0)); }},
};

constinit const Function minimum{
    .name = "minimum",
    .arity = 2,
    .typing = Typing::arithmetic,
    .opcode = Opcode::minimum,
    .adjoints = {if_a_is_less, if_b_is_less},
};

constinit const Function maximum{
    .name = "maximum",
    .arity = 2,
    .typing = Typing::arithmetic,
    .opcode = Opcode::maximum,
    .adjoints = {if_b_is_less, if_a_is_less},
};

constinit const Function sqrt{
    .name = "sqrt",
    .opcode = Opcode::sqrt,
    .adjoints = {[](const At& at) { return mul0(at.dy, 0.5 / at.y); }},
};

constinit const Function exp{
    .name = "exp",
    .opcode = Opcode::exp,
    .adjoints = {[](const At& at) { return mul0(at.dy, at.y); }},
};

constinit const Function log{
    .name = "log",
    .opcode = Opcode::log,
    .adjoints = {[](const At& at) { return mul0(at.dy, 1 / at.a); }},
};

constinit const Function log1p{
    .name = "log1p",
    .opcode = Opcode::log1p,
    .adjoints = {[](const At& at) { return mul0(at.dy, 1 / (1 + at.a)); }},
};

constinit const Function equal{"eq", 2, Typing::comparison, Opcode::equal};
constinit const Function not_equal{"ne", 2, Typing::comparison, Opcode::not_equal};
constinit const Function less{"lt", 2, Typing::comparison, Opcode::less};
constinit const Function less_equal{"le", 2, Typing::comparison, Opcode::less_equal};
constinit const Function greater{"gt", 2, Typing::comparison, Opcode::formula,
                                 [](const At& at) { return at.b < at.a; }};
constinit const Function greater_equal{"ge", 2, Typing::comparison, Opcode::formula,
                                       [](const At& at) { return at.b <= at.a; }};

constinit const Function logical_not{"logical_not", 1, Typing::logical, Opcode::logical_not};
constinit const Function logical_and{"logical_and", 2, Typing::logical, Opcode::logical_and};
constinit const Function logical_or{"logical_or", 2, Typing::logical, Opcode::logical_or};

constinit const Function select{
    .name = "where",
    .arity = 3,
    .typing = Typing::selection,
    .opcode = Opcode::select,
    .adjoints = {nullptr, [](const At& at) { return select(at.a, at.dy, 0); },
                 [](const At& at) { return select(at.a, 0, at.dy); }},
};

}  // namespace leangrad::detail::fn
