#include "distributions/by_search.hpp"

#include "autodiff/linear.hpp"
#include "autodiff/pointwise.hpp"
#include "core/fail.hpp"
#include "distributions/formulas.hpp"
#include "distributions/validation.hpp"
#include "leangrad/ops/detach.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad::detail {
namespace {

constexpr double largest = std::numeric_limits<double>::max();

// The geometric mean halves the number of doubles between two ends, wherever they are.
Expr midpoint(Expr low, Expr high) {
  const auto root = [](Expr x) {
    return sqrt(maximum(abs(x), std::numeric_limits<double>::denorm_min()));
  };
  const Expr size = root(low) * root(high);
  return where(low < 0 && high > 0, 0, clamp(where(low < 0, -size, size), low, high));
}

Batch lenient(Batch batch) {
  batch.joined = 0;
  batch.validation = std::min(batch.validation, Validation::parameters);
  return batch;
}

// Newton's step leaves a root where it is, and doubles the number of its derivatives that are
// right.
Tensor with_implicit_derivatives(const Batch& batch, Tensor x, const Tensor& target) {
  static const Program& newton = define_program("icdf", 4, [](Exprs in) {
    const auto [root, log_odds, log_density, wanted] = std::array{in[0], in[1], in[2], in[3]};
    const Expr step =
        (log_odds - wanted) * exp(logsigmoid(log_odds) + logsigmoid(-log_odds) - log_density);
    return root - where(isfinite(step), step - detach(step), 0);
  });
  for (int step = 0; step < 2; ++step) {
    const Tensor log_odds = batch.law->curve(batch, Curve::log_odds, x);
    if (!log_odds.requires_grad() && !target.requires_grad()) break;
    x = pointwise(newton, x, log_odds, score(lenient(batch), {x}, false), target);
  }
  return x;
}

}  // namespace

Tensor icdf_by_bisection(const Batch& batch, const Held& probability) {
  static const Program& middle =
      define_program("icdf", 2, [](Exprs in) { return midpoint(in[0], in[1]); });
  constexpr int halvings =
      68;  // One for the sign, then the exponent and the digits, with some spare.
  const Law& law = *batch.law;
  const Tensor p = tensor_for(probability, f64);
  require_argument(batch, Curve::icdf, p);
  const Region support = law.support();
  const bool is_discrete = support.domain.integer;
  const Tensor first = tensor_for(support.lowest(), f64);
  const Tensor last = tensor_for(support.highest(), f64);

  Batch constant = batch;
  constant.is_tracked = false;
  const Tensor target = logit(p);
  Tensor low = maximum(detach(first) - (is_discrete ? 1 : 0), -largest);
  Tensor high = minimum(detach(last), largest);
  for (int step = 0; step < halvings; ++step) {
    const Tensor x = pointwise(middle, low, high);
    const Tensor reaches = law.curve(constant, Curve::log_odds, x) >= target;
    low = where(reaches, low, x);
    high = where(reaches, x, high);
  }

  const Tensor root = is_discrete ? floor(high) : with_implicit_derivatives(batch, high, target);
  const Tensor x =
      where(p == 0 || high == -largest, first, where(p == 1 || high == largest, last, root));
  return cast(batch.is_tracked ? x : detach(x), real_dtype(law.dtype, probability));
}

// Twelve deviations cover a bell. A geometric tail falls by e in every variance / mean counts.
Tensor likely_counts(const Batch& given) {
  constexpr double most_counts = 1e8;
  Batch batch = given;
  batch.is_tracked = false;
  const Law& law = *batch.law;
  const Tensor centre = cast(law.statistic(batch, Statistic::mean), f64);
  const Tensor variance = cast(law.statistic(batch, Statistic::variance), f64);
  const Tensor reach = 12 * sqrt(variance) + 30;
  const Tensor first = floor(maximum(centre - reach, 0));
  const Tensor last = minimum(centre + reach + where(centre > 0, 45 * variance / centre, 0),
                              detach(tensor_for(law.support().highest(), f64)));

  const Tensor widths =
      expand_to(where(both(batch.mask, last >= first), last - first, 0), batch.shape);
  const double width = widths.numel() > 0 ? amax(widths).item() : 0;
  if (width * static_cast<double>(widths.numel()) > most_counts) {
    fail<DomainError>(law.name, "entropy sums over at most ", most_counts, " likely counts, got ",
                      width, " for each of ", widths.numel(), " distributions");
  }
  return with_inner_axes(leangrad::arange(width + 1), batch.shape.rank()) + first;
}

Tensor log_prob_of_counts(Batch batch, const Tensor& counts) {
  return score(lenient(std::move(batch)), {counts}, false);
}

Tensor entropy_by_enumeration(const Batch& batch) {
  static const Program& term =
      define_program("entropy", 1, [](Exprs in) { return -mul0(exp(in[0]), in[0]); });
  const Tensor log_probs = log_prob_of_counts(batch, likely_counts(batch));
  return cast(pointwise_sum(batch.law->name, term, batch.shape, log_probs),
              real_dtype(batch.law->dtype, {}));
}

}  // namespace leangrad::detail
