#include "distributions/base/point.hpp"

#include <array>
#include <utility>

#include "autodiff/rules/pointwise.hpp"
#include "autodiff/rules/views.hpp"
#include "distributions/base/formulas.hpp"
#include "leangrad/ops/detach.hpp"

namespace leangrad::detail {
namespace {

bool moves(const Held& end) { return end.tensor.defined() && end.tensor.requires_grad(); }

// log(side (value - end)), where the distance is the gap plus the offset between the two ends.
Tensor log_distance(const Tensor& value, const Gap& gap, const Held& end, int side) {
  const Program& plain =
      static_program("log", 3, [](Exprs in) { return log(in[2] * in[0] - in[2] * in[1]); });
  const Program& by_gap = static_program("log", 7, [](Exprs in) {
    const auto [x, known, wanted, sign, log_gap, rounding, narrow] =
        std::array{in[0], in[1], in[2], in[3], in[4], in[5], in[6]};
    const Expr offset = sign * (known - wanted);
    const Expr is_narrow = log_gap < log(narrow * maximum(abs(known), 1));
    const Expr share = where(is_narrow, 0, weightless_share(offset - detach(offset), 0, log_gap));
    return where(abs(offset) <= rounding * abs(known) && isfinite(known), log_gap + log1p(share),
                 where(offset > 0, logaddexp(log(offset), log_gap), log(sign * x - sign * wanted)));
  });
  if (!gap.log.defined()) return pointwise(plain, value, end.operand(), side);
  if (is_identical(gap.end, end) && moves(gap.end) == moves(end)) return gap.log;
  // Equal ends that both move are one bound, computed twice. Their slopes are each 1 / gap, and
  // across a narrow gap would overflow or swamp the rest before they cancelled.
  const double narrow = moves(gap.end) && moves(end) ? narrow_gap(value.dtype()) : 0;
  return pointwise(by_gap, value, gap.end.operand(), end.operand(), side, gap.log,
                   2 * epsilon_of(value.dtype()), narrow);
}

}  // namespace

Point Point::as_drawn() const {
  Point drawn = *this;
  if (unmoved.defined()) drawn.value = std::exchange(drawn.unmoved, {});
  return drawn;
}

Tensor Point::log_above(const Held& low) const { return log_distance(value.tensor, lower, low, 1); }

Tensor Point::log_below(const Held& high) const {
  return log_distance(value.tensor, upper, high, -1);
}

Point Point::mapped(const std::function<Tensor(const Tensor&, int)>& change) const {
  Point changed = *this;
  for (Tensor* each : {&changed.value.tensor, &changed.lower.log, &changed.upper.log,
                       &changed.lower.end.tensor, &changed.upper.end.tensor, &changed.unmoved}) {
    if (each->defined()) *each = change(expand_to(*each, value.tensor.shape()), 0);
  }
  if (log_diagonal.defined()) changed.log_diagonal = change(log_diagonal, 1);
  if (log_steps.defined()) changed.log_steps = change(log_steps, 0);
  return changed;
}

}  // namespace leangrad::detail
