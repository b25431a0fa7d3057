/// @file
/// Whole matrices of derivatives.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "leangrad/transforms/grad.hpp"

namespace leangrad {

namespace detail {

/// The derivatives of one of the outputs, for each input.
std::vector<Tensor> jacobians_from(const char* operation, const Pullback& pullback,
                                   const std::vector<Tensor>& outputs, std::size_t output,
                                   const std::vector<Tensor>& inputs);

template <class F>
auto jacobian(const char* operation, F f) {
  return [operation, f = Mutable<F>{std::move(f)}]<class First, class... Rest>(const First& first,
                                                                               Rest&&... rest) {
    const VariableType<First> x = as_variable(first, rest...);
    Differentiation pass(operation, first_argument);
    const auto y = pass.call(f.function, x, std::forward<Rest>(rest)...);
    const Pullback pullback = pass.pullback(y);
    const std::vector<Tensor> outputs = tree_leaves(y);
    std::vector<VariableType<First>> blocks;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      blocks.push_back(
          Skeleton(x).with(jacobians_from(operation, pullback, outputs, i, tree_leaves(x))));
    }
    if constexpr (Is<decltype(y), Tensor>) {
      return std::move(blocks[0]);
    } else {
      return blocks;
    }
  };
}

}  // namespace detail

/// The function that gives the derivatives of `y = f(x, ...)` for `x`, in the shape of
/// `y` followed by that of `x`. It takes one backward pass for each element of `y`.
/// If `y` or `x` is a vector, so is the result; if both are, it is indexed `[output][input]`.
template <class F>
auto jacobian(F f) {
  return detail::jacobian("jacobian", std::move(f));
}

/// The function that gives the second derivatives of the one-element `f(x, ...)` for the tensor
/// `x`, in the shape of `x` twice over.
template <class F>
auto hessian(F f) {
  return detail::jacobian("hessian", grad(std::move(f)));
}

}  // namespace leangrad
