#include "ops/reductions/balanced_factors.hpp"

#include <numbers>

#include "autodiff/rules/pointwise.hpp"
#include "kernel/record/step_recorder.hpp"
#include "leangrad/ops/cumulative.hpp"
#include "leangrad/ops/exponential.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/power.hpp"
#include "leangrad/ops/views.hpp"
#include "ops/batch_shape.hpp"
#include "ops/movement/join.hpp"

namespace leangrad::detail {
namespace {

Expr log2_of_size(Expr x) {
  return fn::select(x != 0 && isfinite(x), log(abs(x)) / std::numbers::ln2, 0);
}

}  // namespace

bool may_leave_range(const Tensor& x, const Reduction& over) {
  const Program& orders =
      static_program("prod", 1, [](std::span<const Expr> in) { return abs(log2_of_size(in[0])); });
  if (!is_floating_point(x.dtype()) || over.count <= 2 || x.numel() == 0) return false;
  if (is_symbolic(x) || x.device() != cpu()) return true;
  const Tensor reach = pointwise_sum(over.name, orders, over.kept, untracked(x));
  return amax(reach).item() > (x.dtype() == f32 ? 125 : 1021);
}

BalancedFactors::BalancedFactors(const Tensor& x, int axis) {
  const Program& order =
      static_program("prod", 1, [](std::span<const Expr> in) { return log2_of_size(in[0]); });
  const Tensor wide = cast(x, f64);
  totals = round(cumsum(pointwise(order, untracked(wide)), axis));
  exponents = totals - join({"prod", x.shape(), f64, axis, {1}, 0}, {slice(totals, axis, 0, -1)});
  fractions = times_power_of_two(wide, -exponents);
}

Tensor times_power_of_two(const Tensor& x, const Tensor& exponent) {
  const Program& scaled = static_program("prod", 2, [](std::span<const Expr> in) {
    // Within these bounds neither half is zero or infinite, so neither hides what x is.
    const Expr whole = clamp(in[1], -2000, 2000);
    const Expr half = floor(0.5 * whole);
    return in[0] * pow(2.0, half) * pow(2.0, whole - half);
  });
  return pointwise(scaled, x, exponent);
}

}  // namespace leangrad::detail
