#include "leangrad/ops/detach.hpp"

#include "kernel/ir/function.hpp"

namespace leangrad {
namespace detail::fn {
namespace {

// It is typed as where(true, x, x), the one typing under which a boolean stays a boolean.
constinit const Function detach{
    .name = "detach",
    .typing = Typing::selection,
    .arity = 3,
    .formula = [](const At& at) { return at.b; },
    .partials = {0, 0},
};

}  // namespace
}  // namespace detail::fn

Tensor detach(const Tensor& x) { return detail::Access::share(&detail::view_of("detach", x)); }

Expr detach(Expr x) { return detail::fn::detach(true, x, x); }

}  // namespace leangrad
