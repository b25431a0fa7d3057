#include "distributions/multivariate/gaussian_law.hpp"

#include "autodiff/rules/pointwise.hpp"
#include "distributions/base/formulas.hpp"
#include "leangrad/linalg/solve.hpp"
#include "leangrad/ops/diagonal.hpp"
#include "leangrad/ops/reduce.hpp"
#include "ops/batch_shape.hpp"

namespace leangrad::detail {

bool is_outer(const Tensor& a, const Tensor& b, const Shape& metrics) {
  const auto columns = [&](const Shape& shape) {
    return numel_of(broadcast("solve", shape, joined("solve", metrics, 1)));
  };
  return 4 * (columns(a.shape()) + columns(b.shape())) <
         columns(broadcast("solve", a.shape(), b.shape()));
}

Tensor Metric::between(const Tensor& a, const Tensor& b, const Tensor& counted) const {
  const auto white = [&](const Tensor& gaps) {
    return whiten(unsqueeze(defused(gaps, 1, 0.0, counted), -1));
  };
  if (!is_outer(a, b, batch)) return squared_distance(white(a - b));
  // Measured from one of them, the whitened vectors are no longer than the distances between them.
  const Tensor origin = reshape(untracked(b), {-1, b.size(-1)})[0];
  return squared_distance(white(a - origin), white(b - origin));
}

Tensor GaussianLaw::log_normaliser(const Tensor& log_volume) const {
  return log_volume + half_log_two_pi * static_cast<double>(event_shape[0]);
}

Tensor GaussianLaw::terms(const Tensor& x, const Tensor& /*logs*/, const Tensors& p,
                          const Tensor& counted) const {
  const Metric measure = metric(p);
  return -0.5 * measure.between(x, p[0], counted) - log_normaliser(measure.log_volume);
}

Tensor GaussianLaw::entropy(const Tensors& p) const {
  return log_normaliser(metric(p).log_volume) + 0.5 * static_cast<double>(event_shape[0]);
}

Tensor log_volume_of(const Tensor& factor) { return sum(log(diagonal(factor, 0, -2, -1)), -1); }

Tensor whitened(const Tensor& factor, const Tensor& x) {
  return solve_triangular(factor, x, {.upper = false});
}

Tensor squared_distance(const Tensor& a, const Operand& b) {
  constexpr const char* name = "squared_distance";
  const Program& program = static_program(name, 2, [](Exprs in) { return square(in[0] - in[1]); });
  const Shape space = broadcast(name, a.shape(), shape_of(Held(name, b)));
  const Shape batch = axes_between(space, 0, space.rank() - 2);
  return reshape_to(name, pointwise_sum(name, program, joined(name, batch, {1, 1}), a, b), batch);
}

}  // namespace leangrad::detail
