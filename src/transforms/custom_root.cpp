// Where g(x, theta) = 0, the cotangent dx gives dtheta = -(dg/dtheta)^T u, with (dg/dx)^T u = dx.
#include "leangrad/transforms/custom_root.hpp"

#include "core/fail.hpp"
#include "leangrad/linalg/solve.hpp"
#include "leangrad/ops/moments.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/views.hpp"
#include "leangrad/transforms/jacobian.hpp"
#include "transforms/replay.hpp"

namespace leangrad::detail {
namespace {

constexpr const char* name = "custom_root";

// A frame holds theta, then x.
struct Equation {
  Replay residual;
  RootOptions options;
  std::vector<Saved> point = {};
  std::vector<bool> needed = {};

  Tensor evaluate(Frame frame) const {
    Tensor g = run_forward(name, residual, frame)[0];
    if (g.shape() != frame.tensors.back().shape()) {
      fail<ShapeError>(name, "the residual must have the root's shape ",
                       frame.tensors.back().shape(), ", got ", g.shape());
    }
    return g;
  }

  Tensor solve_adjoint(Frame frame, const Tensor& dx) const {
    Tape tape;
    const Tensor x = frame.tensors.back() = tape.watch(frame.tensors.back());
    const Tensor g = evaluate(frame);
    const Pullback pullback = tape.pullback({g}, {x});
    if (options.linear_solve) {
      const LinearMap map = [&](const Tensor& u) { return pullback(cast(u, g.dtype()))[0]; };
      return cast(options.linear_solve(map, dx), g.dtype());
    }

    const Tensor jacobian =
        reshape(jacobians_from(name, pullback, {g}, 0, {x})[0], {x.numel(), x.numel()});
    const auto [factors, info] = lu_factor_ex(jacobian);
    if (info.item() != 0) {
      fail<LinalgError>(name, "the residual's Jacobian must not be singular at the root");
    }
    const double step = norm(lu_solve({untracked(factors.lu), factors.permutation},
                                      reshape(untracked(g), x.numel())))
                            .item();
    if (step > options.tolerance * (1 + norm(untracked(x)).item())) {
      fail<DomainError>(name, "the solver must return a root, but a Newton step would move it by ",
                        step);
    }
    return cast(reshape(lu_solve(factors, reshape(dx, x.numel()), {.adjoint = true}), x.shape()),
                g.dtype());
  }

  Tensors backward(const Tensor& dx) const {
    Frame frame;
    for (const Saved tensor : point) frame.tensors.push_back(*tensor);
    const Tensor u = solve_adjoint(frame, dx);
    Tensors gradients = Reversal{name, residual, needed}(frame, {-u}, Tensors(point.size()));
    gradients.pop_back();
    return gradients;
  }
};

struct Root {
  static constexpr auto name = detail::name;
  const Equation& equation;
  const Replay& solver;

  Tensor forward(const Tensors& theta) const {
    Frame frame{theta, {}};
    Tensor x = run_forward(name, solver, frame)[0];
    // A tracked capture or a wrong shape is reported now, and not in the backward pass.
    frame.tensors.push_back(x);
    equation.evaluate(frame);
    return x;
  }

  auto pullback(Capture& capture, const Tensors& theta, const Tensor& x) const {
    Equation kept = equation;
    for (std::size_t i = 0; i <= theta.size(); ++i) {
      kept.point.push_back(capture.save(i < theta.size() ? theta[i] : x));
      kept.needed.push_back(i < theta.size() && capture.needs(i));
    }
    const std::size_t owned = kept.residual.owned_bytes + heap_bytes_of(kept.point);
    return [kept = capture.keep(std::move(kept), owned)](const Tensor& dx) {
      return kept->backward(dx);
    };
  }
};

}  // namespace

Tensor run_custom_root(const Replay& residual, const Replay& solver, const Tensors& parameters,
                       const RootOptions& options) {
  if (!(options.tolerance >= 0)) {
    fail<DomainError>(name, "the tolerance must be at least 0, got ", options.tolerance);
  }
  return leangrad::apply(Root{{residual, options}, solver}, parameters);
}

}  // namespace leangrad::detail
