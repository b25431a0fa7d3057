// Judges whether a solver's result is near enough to a root to have that root's derivatives.
#pragma once

#include <functional>
#include <vector>

#include "leangrad/autodiff/tape.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// An equation g(x, theta) = 0 at one theta, where J = dg/dx. No tensor is tracked.
struct LocalEquation {
  std::function<Tensor(const Tensor& x)> residual;
  /// The map u -> J^T u at a point.
  std::function<Pullback(const Tensor& x)> adjoint;
  /// (dg/dtheta)^T u at a point. It is undefined for a part of theta that needs no gradient.
  std::function<std::vector<Tensor>(const Tensor& x, const Tensor& u)> to_theta;
  /// J^-1 b or J^-T b, at the solver's result.
  std::function<Tensor(const Tensor& b, bool transposed)> solve;
};

/// Throws DomainError if a Newton step from `x` would move it, or change its derivatives, by more
/// than `tolerance` of their size. Of those in theta, only the ones that the cotangent `dx` asks
/// for count. A tracked `dx`, as in jvp(), stands for any.
void require_root(const char* name, const LocalEquation& equation, const Tensor& x,
                  const Tensor& dx, double tolerance);

}  // namespace leangrad::detail
