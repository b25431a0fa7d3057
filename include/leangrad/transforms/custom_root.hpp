/// @file
/// Differentiates the result of an iterative solver without recording its iterations.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "leangrad/transforms/replay.hpp"

namespace leangrad {

/// A linear map on tensors of one shape.
using LinearMap = std::function<Tensor(const Tensor&)>;

/// How the backward pass of custom_root() solves its linear system.
struct RootOptions {
  /// Returns the `u` with `map(u) = b`, where `map` is the residual's Jacobian for `x` or its
  /// transpose. It runs untracked, on a `b` whose largest magnitude is 1, and is never
  /// differentiated. By default the Jacobian is formed, by a backward pass for each element of `x`.
  std::function<Tensor(const LinearMap& map, const Tensor& b)> linear_solve = nullptr;

  /// DomainError is thrown if a Newton step would change the derivatives by more than this share of
  /// their size, or move the root by more than this share of one plus its size. With
  /// `linear_solve`, it is also thrown if an element of `map(u) - b` is larger than this.
  double tolerance = 1e-3;
};

namespace detail {

template <class T>
concept RootParameters = TensorArgument<T> || Number<T>;

Tensor run_custom_root(const Replay& residual, const Replay& solver,
                       const std::vector<Tensor>& parameters, const RootOptions& options);

}  // namespace detail

/// Returns `x = solver(theta)`, which must make `residual(x, theta)` zero, with the derivatives
/// that the implicit function theorem gives it, to any order.
///
/// `theta` is a Tensor, a vector or braced list of them, or a number, which becomes a Tensor.
/// `solver` runs once, untracked, and the tape keeps only `x` and `theta`. The residual has the
/// shape of `x`. Captures are constant, as for checkpoint(). A compiled function keeps copies
/// of both functions, and calls them in each replay.
template <class Residual, class Solver, detail::RootParameters Theta = std::vector<Tensor>>
Tensor custom_root(Residual residual, Solver&& solver, const Theta& theta,
                   const RootOptions& options = {}) {
  using namespace detail;
  std::vector<Tensor> leaves;
  const Skeleton<VariableType<Theta>> parameters(as_variable(theta), &leaves);
  if (is_recorded(leaves)) {
    note_kept(residual);
    note_kept(solver);
    if (options.linear_solve) note_kept(options.linear_solve);
  }
  const Replay equation = make_replay([residual = std::move(residual), parameters](Frame& frame) {
    return tree_leaves<Tensor>(
        residual(frame.tensors.back(), parameters.with(std::vector(frame.tensors))));
  });
  const auto search_with = [parameters](auto held) {
    return make_replay([held, parameters](Frame& frame) mutable {
      return tree_leaves<Tensor>(held(parameters.with(std::vector(frame.tensors))));
    });
  };
  Replay search = search_with(std::ref(solver));
  if (is_recorded(leaves)) {
    if constexpr (!std::is_copy_constructible_v<std::decay_t<Solver>>) {
      throw_not_copyable("custom_root");
    } else {
      search = search_with(solver);
    }
  }
  return run_custom_root(equation, search, leaves, options);
}

}  // namespace leangrad
