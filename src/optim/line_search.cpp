#include "optim/line_search.hpp"

#include <algorithm>
#include <cmath>

#include "autodiff/rules/pointwise.hpp"
#include "core/non_finite.hpp"

namespace leangrad::detail {
namespace {

constexpr double sufficient_decrease = 1e-4;
constexpr double sufficient_flattening = 0.9;
constexpr int most_trials = 60;

struct Bound {
  double step;
  double slope;
};

// Where a straight line through the slopes is zero, kept away from the ends.
double next_step(const Bound& low, const Bound& high) {
  if (high.step == infinity) return 4 * low.step;
  const double share = high.slope > 0 ? low.slope / (low.slope - high.slope) : 0.5;
  return low.step + std::clamp(share, 0.1, 0.9) * (high.step - low.step);
}

}  // namespace

double inner_product(const Tensor& a, const Tensor& b) {
  return pointwise_sum("LBFGS", program_of(fn::mul), {}, a, b).item();
}

Tensor moved(const Tensor& x, double scale, const Tensor& direction) {
  const Program& program =
      static_program("LBFGS", 3, [](std::span<const Expr> in) { return in[0] + in[1] * in[2]; });
  return pointwise(program, x, scale, direction);
}

std::optional<LineProbe> line_search(const Objective& f, const LineProbe& start,
                                     const Tensor& direction, double step) {
  const double first_slope = inner_product(start.gradient, direction);
  if (!(first_slope < 0)) return std::nullopt;
  // Near a minimum the decrease is lost in rounding, so there the slope alone decides (Hager and
  // Zhang's approximate Wolfe conditions).
  const double rounding = (start.x.dtype() == f32 ? 1e-5 : 1e-13) * std::abs(start.value);

  Bound low{0, first_slope};
  Bound high{infinity, 0};
  std::optional<LineProbe> lowest;
  for (int trial = 0; trial < most_trials; ++trial, step = next_step(low, high)) {
    std::optional<LineProbe> probe = f(moved(start.x, step, direction));
    if (!probe) {
      high = {step, infinity};
      continue;
    }
    const double slope = inner_product(probe->gradient, direction);
    const double change = probe->value - start.value;
    const bool is_lower =
        change <= sufficient_decrease * step * first_slope || std::abs(change) <= rounding;
    if (is_lower && std::abs(slope) <= -sufficient_flattening * first_slope) return probe;
    (is_lower && slope < 0 ? low : high) = {step, slope};
    if (probe->value < (lowest ? lowest->value : start.value)) lowest = std::move(probe);
  }
  return lowest;
}

}  // namespace leangrad::detail
