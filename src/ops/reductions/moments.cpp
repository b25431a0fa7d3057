#include "leangrad/ops/moments.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "autodiff/rules/pointwise.hpp"
#include "core/fail.hpp"
#include "core/non_finite.hpp"
#include "leangrad/ops/arithmetic.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/power.hpp"
#include "ops/pointwise/excess.hpp"
#include "ops/reductions/distance.hpp"
#include "ops/reductions/zero_distance.hpp"

namespace leangrad {

using namespace detail;

namespace {

using Inputs = std::span<const Expr>;

Axes every_axis(const char* name, const Tensor& x) {
  Axes axes;
  while (axes.rank() < view_of(name, x).shape.rank()) axes.push_back(axes.rank());
  return axes;
}

const Program& gap_program() {
  const Program& gap = static_program("norm", 2, [](Inputs in) { return fn::abs(in[0] - in[1]); });
  return gap;
}

Tensor extreme_gap(const Tensor& x, const Operand& centre, const Reduction& over, Fold which) {
  return over.fold(which, gap_program(),
                   std::array{Argument::of(x), argument_of(over.name, centre)}, x.shape(),
                   x.dtype());
}

// A constant to divide by before raising to a power: the extreme gap, if that is usable.
Tensor scale_of(const Tensor& x, const Operand& centre, const Reduction& over, Fold which) {
  const Program& usable = static_program("norm", 2, [](Inputs in) {
    return fn::select(in[0] > 0 && in[0] < infinity, fn::maximum(in[0], in[1]), 1);
  });
  const double least =
      x.dtype() == f32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  return pointwise(usable, extreme_gap(x, centre, over, which), least);
}

// The next three give the shape `over.kept`. This is sqrt(sum((x - centre)^2) / divisor).
Tensor root_of_squares(const Tensor& x, const Operand& centre, const Reduction& over,
                       double divisor) {
  const Program& square = static_program("norm", 3, [](Inputs in) {
    const Expr scaled = (in[0] - in[1]) / in[2];
    return scaled * scaled;
  });
  const Program& root = static_program("norm", 3, [](Inputs in) {
    const Expr mean = in[0] / in[1];
    return fn::select(mean == 0, 0, fn::sqrt(mean)) * in[2];
  });
  const Tensor scale = scale_of(x, centre, over, Fold::maximum);
  const Tensor squares = pointwise_sum(over.name, square, over.kept, x, centre, scale);
  return pointwise({root,
                    std::array{Argument::of(squares), Argument::of(divisor), Argument::of(scale)},
                    over.name});
}

// The mean of the gaps that tie for the extreme.
Tensor infinity_norm(const Tensor& x, const Operand& centre, const Reduction& over, Fold which) {
  const Program& ties = static_program("norm", 3, [](Inputs in) {
    const Expr gap = fn::abs(in[0] - in[1]);
    const Expr wins = gap == in[2] || fn::not_equal(gap, gap);
    return std::array{fn::select(wins, fn::excess(gap, in[2]), 0), wins};
  });
  const Tensor extreme = extreme_gap(x, centre, over, which);
  std::array<Tensor, 2> sums;
  pointwise(
      {ties, std::array{Argument::of(x), argument_of(over.name, centre), Argument::of(extreme)},
       over.name, &over.kept},
      sums);
  return extreme + sums[0] / sums[1];
}

Tensor norm_of_gaps(const Tensor& x, const Operand& centre, const Reduction& over, double p) {
  const Program& differs =
      static_program("norm", 2, [](Inputs in) { return 1.0 * (in[0] != in[1]); });
  const Program& power = static_program(
      "norm", 4, [](Inputs in) { return pow(fn::abs(in[0] - in[1]) / in[2], in[3]); });
  if (p == 2) return root_of_squares(x, centre, over, 1);
  if (p == 0 || p == 1 || over.count == 0) {
    return pointwise_sum(over.name, p == 0 ? differs : gap_program(), over.kept, x, centre);
  }

  const Fold which = p > 0 ? Fold::maximum : Fold::minimum;
  if (std::isinf(p)) return infinity_norm(x, centre, over, which);
  const Tensor scale = scale_of(x, centre, over, which);
  return pow(pointwise_sum(over.name, power, over.kept, x, centre, scale, p), 1 / p) * scale;
}

struct Centred {
  Centred(const char* name, const Tensor& given, const Axes& axes, const VarianceOptions& options)
      : over(name, given, axes, options.keepdim),
        x(as_real(name, given)),
        mean(sum_over(x, {name, over.axes, over.kept, x.dtype(), static_cast<double>(over.count)})),
        divisor(std::max(static_cast<double>(over.count) - options.correction, 0.0)) {
    if (!std::isfinite(options.correction)) {
      fail<DomainError>(name, "the correction must be finite, got ", options.correction);
    }
  }

  Reduction over;
  Tensor x;
  Tensor mean;
  double divisor;
};

}  // namespace

Tensor detail::distance(const Tensor& x, const Operand& centre, const Reduction& over, double p) {
  const Tensor norms = norm_of_gaps(x, centre, over, p);
  // Of one element, every norm is the Euclidean one. The squares of the others have a kink at zero.
  const bool is_euclidean = p == 2 || (over.count == 1 && p != 0);
  return over.finish(is_euclidean ? with_curvature_at_zero(norms, x, centre, over, 1) : norms);
}

Tensor detail::var_over(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  const Program& square =
      static_program("var", 2, [](Inputs in) { return (in[0] - in[1]) * (in[0] - in[1]); });
  const Centred data("var", x, axes, options);
  return data.over.finish(pointwise_sum("var", square, data.over.kept, data.x, data.mean) /
                          data.divisor);
}

Tensor detail::std_over(const Tensor& x, const Axes& axes, const VarianceOptions& options) {
  const Centred data("std", x, axes, options);
  const Tensor spread = root_of_squares(data.x, data.mean, data.over, data.divisor);
  return data.over.finish(
      with_curvature_at_zero(spread, data.x, data.mean, data.over, data.divisor));
}

Tensor detail::norm_over(const Tensor& x, const Axes& axes, const NormOptions& options) {
  const Reduction over("norm", x, axes, options.keepdim);
  if (std::isnan(options.p)) fail<DomainError>("norm", "p must not be NaN");
  if (options.p < 0) over.require_elements(x);
  return distance(as_real("norm", x), 0, over, options.p);
}

Tensor var(const Tensor& x, const VarianceOptions& options) {
  return var_over(x, every_axis("var", x), options);
}

Tensor std(const Tensor& x, const VarianceOptions& options) {
  return std_over(x, every_axis("std", x), options);
}

Tensor norm(const Tensor& x, const NormOptions& options) {
  return norm_over(x, every_axis("norm", x), options);
}

}  // namespace leangrad
