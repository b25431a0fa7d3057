// The slope is -J^-1 dg/dtheta, so it is right if neither factor changes on the way to the root.
// Those two tests compare like with like, element by element, so no unit of x, theta or g matters.
#include "transforms/root_check.hpp"

#include <algorithm>
#include <cstdint>

#include "core/fail.hpp"
#include "leangrad/core/creation.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/power.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/random/generator.hpp"
#include "linalg/matrices.hpp"

namespace leangrad::detail {
namespace {

bool holds_anywhere(const Tensor& flags) { return any(flags).item<bool>(); }

class NewtonStep {
 public:
  NewtonStep(const LocalEquation& equation, const Tensor& x, const Tensor& g, double tolerance)
      : equation_(equation), x_(x), tolerance_(tolerance), epsilon_(epsilon_of(x.dtype())) {
    for (const std::uint64_t seed : {1, 2}) {
      const Tensor nudged = x - (8 * epsilon_) * weights(seed) * x;
      const Tensor change = abs(equation.residual(nudged) - g);
      rounding_ = where(change > rounding_, change, rounding_);
    }
    is_only_rounding_ = !holds_anywhere(abs(g) > rounding_);
    if (is_only_rounding_) return;
    is_far_ = is_far(g);
    step_ = equation.solve(where(abs(g) > rounding_, g, 0), false);
    // The whole step could cross the edge of the domain, or a kink, that the root lies on.
    nearer_ = x - 0.9375 * step_;
  }

  bool is_only_rounding() const { return is_only_rounding_; }

  // An element near zero may carry the error of larger ones, if it shares their equations.
  bool is_long() const {
    const Tensor is_short = abs(step_) <= tolerance_ * (1 + abs(x_));
    return !(amax(abs(step_)) <= tolerance_ * (1 + amax(abs(x_)))).item<bool>() ||
           (holds_anywhere(!is_short) && holds_anywhere(is_far_));
  }

  // Whether the spectral radius of J^-T dJ^T is above the tolerance, by power iteration.
  bool changes_jacobian() const {
    constexpr int most_iterations = 6;
    const Pullback here = equation_.adjoint(x_);
    const Pullback there = equation_.adjoint(nearer_);
    Tensor u = weights(1);
    Tensor bound = tolerance_ * u;
    for (int i = 0; i < most_iterations; ++i) {
      const Tensor before = here(u)[0];
      const Tensor change = there(u)[0] - before;
      u = equation_.solve(where(abs(change) <= 4 * epsilon_ * abs(before), 0, change), true);
      if (all(abs(u) <= bound).item<bool>()) return false;
      bound = tolerance_ * maximum(bound, abs(u));
    }
    return true;
  }

  // A slope that vanishes with a root at zero has no size to be judged by.
  bool changes_slope_in_theta() const {
    if (!changes_slope_of(is_far_)) return false;
    const Tensor with_zeros = where(abs(x_ - step_) <= abs(step_) / 2, 0, x_);
    return changes_slope_of(is_far_ && is_far(equation_.residual(with_zeros)));
  }

  // An element far below the solver's tolerance has no right digit, but may not matter to the loss.
  bool changes_gradient(const Tensor& dx) const {
    return dx.requires_grad() || changes_product_with(equation_.solve(dx, true));
  }

 private:
  // Whether a residual is more than a change of x within the tolerance explains.
  Tensor is_far(const Tensor& g) const {
    return !(abs(g) <= tolerance_ / (8 * epsilon_) * rounding_);
  }

  // They are irregular, so that no symmetry of the equation hides anything from them.
  Tensor weights(std::uint64_t seed) const {
    Generator generator(seed);
    return 1 - 0.75 * square(rand(generator, x_.shape(), {x_.dtype(), x_.device()}));
  }

  bool changes_slope_of(const Tensor& rows) const {
    return holds_anywhere(rows) && changes_product_with(where(rows, weights(1), 0));
  }

  bool changes_product_with(const Tensor& u) const {
    return !std::ranges::equal(equation_.to_theta(x_, u), equation_.to_theta(nearer_, u),
                               [&](const Tensor& here, const Tensor& there) {
                                 return !here.defined() ||
                                        !holds_anywhere(abs(there - here) > tolerance_ * abs(here));
                               });
  }

  const LocalEquation& equation_;
  Tensor x_;
  double tolerance_;
  double epsilon_;

  Tensor rounding_ = zeros_like(x_);  // What a few roundings of x change each residual by.
  Tensor is_far_;
  bool is_only_rounding_;
  Tensor step_;
  Tensor nearer_;
};

}  // namespace

void require_root(const char* name, const LocalEquation& equation, const Tensor& x,
                  const Tensor& dx, double tolerance) {
  const Tensor g = equation.residual(x);
  if (!holds_anywhere(g != 0)) return;
  const NewtonStep step(equation, x, g, tolerance);
  if (step.is_only_rounding()) return;
  const auto refuse = [&](const char* what) {
    fail<DomainError>(name, "the solver must return a root, but a Newton step would change ", what,
                      " by more than the tolerance ", tolerance);
  };
  if (step.is_long()) refuse("its result");
  if (step.changes_jacobian() || (step.changes_slope_in_theta() && step.changes_gradient(dx)))
    refuse("the derivatives");
}

}  // namespace leangrad::detail
