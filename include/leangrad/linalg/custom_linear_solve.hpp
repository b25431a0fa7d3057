/// @file
/// Differentiates the solution of a linear system that is given only as a product with a vector,
/// without recording the solver's iterations.
///
/// @code
/// auto matvec = [](const lg::Tensor& x, const lg::Tensor& d) { return x + d * lg::flip(x, 0); };
/// auto richardson = [](const auto& map, const lg::Tensor& b) {
///   lg::Tensor x = b;
///   for (int i = 0; i < 60; ++i) x += b - map(x);
///   return x;
/// };
/// lg::Tensor x = lg::custom_linear_solve(matvec, lg::ones(2), richardson, lg::tensor({0.1, 0.2}));
/// @endcode
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "leangrad/autodiff/opaque.hpp"
#include "leangrad/core/tree.hpp"

namespace leangrad {

/// How custom_linear_solve() solves with the transpose, and checks a solution.
struct LinearSolveOptions {
  /// Returns the `x` with `map(x) = b`. It runs untracked, on a `b` whose largest magnitude is 1.
  using Solver =
      std::function<Tensor(const std::function<Tensor(const Tensor&)>& map, const Tensor& b)>;

  /// The solver for the transposed map. By default `solve` serves for that too.
  Solver transpose_solve = nullptr;

  /// Whether the map is its own transpose, which spares a solver a backward pass for each product.
  bool symmetric = false;

  /// DomainError is thrown if an element of `map(x) - b` is larger than this.
  double tolerance = 1e-3;
};

namespace detail {

struct ImplicitSystem {
  std::function<Tensor(const Tensor& x, const std::vector<Tensor>& theta)> matvec;
  LinearSolveOptions::Solver solve;
  LinearSolveOptions options;
  std::size_t owned_bytes;
};

Tensor run_custom_linear_solve(const ImplicitSystem& system, std::vector<Tensor> theta,
                               const Tensor& b);

}  // namespace detail

namespace without_adl {

/// Returns the `x` with `matvec(x, theta) = b`, with derivatives of every order in `b` and `theta`.
/// Each is another solve, with the map or its transpose. The tape keeps `theta`, and `x` if `theta`
/// needs a gradient.
///
/// The tape and a compiled function keep copies of the functions, so what they refer to must last
/// as long. What they capture is constant.
/// @param matvec Is linear in `x`, is differentiable, and returns the shape of `x`.
/// @param b A tensor of any shape, which `x` has too.
/// @param solve Is called as a LinearSolveOptions::Solver. It is never differentiated, so it may
///   read values to test for convergence, or call another library.
/// @param theta Any Tree, or a braced list of tensors.
/// @param options The solver for the transpose, and the check of each solution.
/// @throws DomainError If a solver misses by more than the tolerance, now or in the backward pass.
///   That includes a miss because a map is falsely called symmetric.
/// @throws ShapeError If `matvec` or a solver gives another shape than that of `b`.
/// @throws TapeError If `matvec` captures a tracked tensor.
template <class Matvec, class Solve, Tree Theta = std::vector<Tensor>>
requires std::invocable<const Matvec&, const Tensor&, const Theta&> Tensor
custom_linear_solve(Matvec matvec, const Tensor& b, Solve solve, const Theta& theta,
                    const LinearSolveOptions& options = {})
try {
  std::vector<Tensor> leaves;
  const detail::Skeleton<Theta> parameters(theta, &leaves);
  if (detail::is_recorded(leaves) || detail::is_recorded({&b, 1})) {
    detail::note_kept(matvec);
    detail::note_kept(solve);
    if (options.transpose_solve) detail::note_kept(options.transpose_solve);
  }
  auto product = [matvec = std::move(matvec), parameters](const Tensor& x,
                                                          std::vector<Tensor> given) -> Tensor {
    return matvec(x, parameters.with(std::move(given)));
  };
  const std::size_t owned = sizeof(product) + sizeof(solve) + leaves.size() * sizeof(Tensor);
  return detail::run_custom_linear_solve({std::move(product), std::move(solve), options, owned},
                                         std::move(leaves), b);
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("custom_linear_solve");
}

/// The same for a constant map, `matvec(x) = b`.
template <std::invocable<const Tensor&> Matvec, class Solve>
Tensor custom_linear_solve(Matvec matvec, const Tensor& b, Solve solve,
                           const LinearSolveOptions& options = {}) {
  return without_adl::custom_linear_solve(
      [matvec = std::move(matvec)](const Tensor& x, const std::vector<Tensor>& /*theta*/) {
        return matvec(x);
      },
      b, std::move(solve), std::vector<Tensor>(), options);
}

}  // namespace without_adl
using namespace without_adl;

}  // namespace leangrad
