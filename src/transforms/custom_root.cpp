// Where g(x, theta) = 0, the cotangent dx gives dtheta = -(dg/dtheta)^T u, with (dg/dx)^T u = dx.
#include "leangrad/transforms/custom_root.hpp"

#include <algorithm>
#include <cmath>

#include "autodiff/linear.hpp"
#include "core/fail.hpp"
#include "leangrad/linalg/solve.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"
#include "leangrad/transforms/jacobian.hpp"
#include "transforms/replay.hpp"

namespace leangrad::detail {
namespace {

constexpr const char* name = "custom_root";

// It is NaN if any element is.
double largest_magnitude(const Tensor& x) {
  return x.numel() == 0 ? 0 : amax(abs(untracked(x))).item();
}

void require_shape_of_root(const char* what, const Tensor& given, const Tensor& x) {
  if (view_of(name, given).shape != x.shape()) {
    fail<ShapeError>(name, what, " must have the root's shape ", x.shape(), ", got ",
                     given.shape());
  }
}

// The residual at a point, and the map u -> J^T u, where J = dg/dx.
struct Linearisation {
  Tensor g;
  Pullback pullback;
};

// A point holds theta, then x.
struct Equation {
  Replay residual;
  RootOptions options;

  Tensor evaluate(const Tensors& point) const {
    Frame frame{point, {}};
    const Tensor g = run_forward(name, residual, frame)[0];
    require_shape_of_root("the residual", g, point.back());
    return cast(g, point.back().dtype());
  }

  Linearisation linearise(Tensors point) const {
    Tape tape;
    point.back() = tape.watch(point.back());
    const Tensor g = evaluate(point);
    if (!all(isfinite(g) && isfinite(point.back())).item<bool>()) {
      fail<DomainError>(name,
                        "the solver must return a root, but it or its residual is not finite");
    }
    return {g, tape.pullback({g}, {point.back()})};
  }
};

// What a pullback keeps.
struct SavedEquation {
  Equation equation;
  std::vector<Saved> saved_point;
  std::vector<bool> needed;  // For each tensor of the point.

  // The first `inputs` tensors of the point are the rule's first inputs.
  static Kept<SavedEquation> of(Capture& capture, const Equation& equation, const Tensors& point,
                                std::size_t inputs) {
    SavedEquation kept{equation, {}, {}};
    for (std::size_t i = 0; i < point.size(); ++i) {
      kept.saved_point.push_back(capture.save(point[i]));
      kept.needed.push_back(i < inputs && capture.needs(i));
    }
    const std::size_t owned = equation.residual.owned_bytes + heap_bytes_of(kept.saved_point);
    return capture.keep(std::move(kept), owned);
  }

  Tensors point() const {
    Tensors tensors;
    for (const Saved tensor : saved_point) tensors.push_back(*tensor);
    return tensors;
  }

  // The cotangent of `f(point)`, taken back to the needed tensors of the point.
  template <class F>
  Tensors pull_back(const F& f, const Tensor& cotangent) const {
    const Replay replay = make_replay([&](Frame& frame) { return Tensors{f(frame.tensors)}; });
    return Reversal{name, replay, needed}({point(), {}}, {cotangent}, Tensors(needed.size()));
  }
};

// J^-T b, through the whole of J. It also checks that the point is a root.
Tensor solve_densely(const Equation& equation, const Tensors& point, const Tensor& b) {
  const Tensor& x = point.back();
  const auto [g, pullback] = equation.linearise(point);
  const auto [lu, permutation, info] =
      lu_factor_ex(reshape(jacobians_from(name, pullback, {g}, 0, {x})[0], {x.numel(), x.numel()}));
  if (info.item() != 0) {
    fail<LinalgError>(name, "the residual's Jacobian must not be singular at the root");
  }
  const Tensor step = lu_solve(untracked(lu), permutation, reshape(untracked(g), x.numel()));
  const double change = largest_magnitude(reshape(step, x.shape()) / (1 + abs(untracked(x))));
  if (!(change <= equation.options.tolerance)) {
    fail<DomainError>(name,
                      "the solver must return a root, but a Newton step would move an element by ",
                      change, " times one plus its size");
  }
  return reshape(lu_solve(lu, permutation, reshape(b, x.numel()), {.adjoint = true}), x.shape());
}

// The pullback of a linear map is its transpose.
Pullback transpose_of(const Pullback& map, const Tensor& like) {
  Tape tape;
  const Tensor u = tape.watch(filled(like.shape(), 0, like.dtype(), like.device()));
  return tape.pullback({map(u)[0]}, {u});
}

// J^-1 b or J^-T b, by the caller's solver. Its iterations need not have the derivatives of their
// limit, so they are never recorded: for M y = b, db = M^-T dy, and the point gets -db^T dM y.
struct LinearSolve {
  static constexpr auto name = detail::name;
  const Equation& equation;
  bool transposed;

  Tensor forward(const Tensors& point, const Tensor& b) const {
    const Pullback adjoint = equation.linearise(point).pullback;
    const Pullback product = transposed ? adjoint : transpose_of(adjoint, b);
    const LinearMap map = [&](const Tensor& u) {
      require_shape_of_root("the argument of the linear map", u, b);
      return product(cast(u, b.dtype()))[0];
    };
    // A solver need not cope with zero or NaN, nor scale its own tolerance.
    const double size = largest_magnitude(b);
    if (size == 0 || !std::isfinite(size)) return b * size;
    const Tensor unit = b / size;
    const Tensor y = equation.options.linear_solve(map, unit);
    require_shape_of_root("the result of linear_solve", y, b);
    if (const double miss = largest_magnitude(map(y) - unit);
        !(miss <= equation.options.tolerance)) {
      fail<DomainError>(name, "linear_solve must solve its system, but it missed by ", miss);
    }
    return cast(untracked(y), b.dtype()) * size;
  }

  auto pullback(Capture& capture, const Tensors& point, const Tensor& /*b*/,
                const Tensor& y) const {
    const auto kept = SavedEquation::of(capture, equation, point, point.size());
    const bool moves = std::ranges::count(kept->needed, true) > 0;
    return [kept, transposed = transposed, y = capture.save_if(moves, y)](const Tensor& dy) {
      const Tensor db = apply_builtin(LinearSolve{kept->equation, !transposed}, kept->point(), dy);
      Tensors gradients(kept->needed.size());
      if (y) {
        // Either way, db^T M y is (J^T u)^T v.
        const Tensor& u = transposed ? *y : db;
        const Tensor& v = transposed ? db : *y;
        gradients = kept->pull_back(
            [&](const Tensors& at) { return kept->equation.linearise(at).pullback(u)[0]; }, -v);
      }
      gradients.push_back(db);
      return gradients;
    };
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
    equation.evaluate(frame.tensors);
    return x;
  }

  auto pullback(Capture& capture, const Tensors& theta, const Tensor& x) const {
    Tensors point = theta;
    point.push_back(x);
    return [kept = SavedEquation::of(capture, equation, point, theta.size())](const Tensor& dx) {
      const Equation& g = kept->equation;
      const Tensor u = g.options.linear_solve
                           ? apply_builtin(LinearSolve{g, true}, kept->point(), dx)
                           : solve_densely(g, kept->point(), dx);
      Tensors gradients = kept->pull_back([&](const Tensors& at) { return g.evaluate(at); }, -u);
      gradients.pop_back();
      return gradients;
    };
  }
};

}  // namespace

Tensor run_custom_root(const Replay& residual, const Replay& solver, const Tensors& parameters,
                       const RootOptions& options) {
  if (!(options.tolerance >= 0)) {
    fail<DomainError>(name, "the tolerance must be at least 0, got ", options.tolerance);
  }
  return call_sealed(name, parameters,
                     [equation = Equation{residual, options}, solver](const Tensors& theta) {
                       return Tensors{apply_builtin(Root{equation, solver}, theta)};
                     })[0];
}

}  // namespace leangrad::detail
