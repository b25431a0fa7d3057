#include "distributions/gaussian_law.hpp"

#include "autodiff/pointwise.hpp"
#include "distributions/formulas.hpp"
#include "leangrad/linalg/solve.hpp"
#include "leangrad/ops/diagonal.hpp"
#include "leangrad/ops/reduce.hpp"
#include "ops/batch.hpp"

namespace leangrad::detail {

Tensor GaussianLaw::log_normaliser(const Tensor& log_volume) const {
  return log_volume + half_log_two_pi * static_cast<double>(event_shape[0]);
}

Tensor GaussianLaw::entropy_given(const Tensor& log_volume) const {
  return log_normaliser(log_volume) + 0.5 * static_cast<double>(event_shape[0]);
}

Tensor log_volume_of(const Tensor& factor) { return sum(log(diagonal(factor, 0, -2, -1)), -1); }

Tensor whitened(const Tensor& factor, const Tensor& x) {
  return solve_triangular(factor, x, {.upper = false});
}

Tensor squared_distance(const Tensor& a, const Operand& b) {
  constexpr const char* name = "squared_distance";
  static const Program& program =
      define_program(name, 2, [](Exprs in) { return square(in[0] - in[1]); });
  const Shape space = broadcast(name, a.shape(), shape_of(Held(name, b)));
  const Shape batch = axes_between(space, 0, space.rank() - 2);
  return reshape_to(name, pointwise_sum(name, program, joined(name, batch, {1, 1}), a, b), batch);
}

}  // namespace leangrad::detail
