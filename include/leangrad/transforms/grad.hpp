/// @file
/// Reverse-mode derivatives of functions. They nest, to any order.
///
/// A function's arguments are tensors, vectors of tensors, or anything else, which passes through.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "leangrad/transforms/differentiation.hpp"

namespace leangrad {

/// Which arguments value_and_grad() differentiates.
struct GradOptions {
  /// Their positions. By default it is every floating-point tensor.
  Integers argnums = {};
};

/// A function's value with its gradients.
struct ValueAndGrad {
  Tensor value;  ///< What the function returned.
  /// `grads[i]` belongs to argument i, where a vector counts as its elements. It is undefined for
  /// an argument that was not differentiated.
  std::vector<Tensor> grads;
};

/// A function's value with its backward pass.
template <class Output>
struct ValueAndPullback {
  Output value;       ///< What the function returned.
  Pullback pullback;  ///< `pullback(dy)[i]` belongs to argument i.
};

/// The function that gives the gradient of the one-element result of `f` for its first argument.
/// The gradient is a vector of tensors if that argument is.
template <class F>
auto grad(F f) {
  return [f = detail::Mutable<F>{std::move(f)}]<class First, class... Rest>(First&& first,
                                                                            Rest&&... rest) {
    auto x = detail::as_variable(std::forward<First>(first), rest...);
    const detail::Skeleton gradient(x);
    detail::Differentiation pass("grad", detail::first_argument);
    return gradient.with(
        pass.gradient(pass.call(f.function, std::move(x), std::forward<Rest>(rest)...)));
  };
}

/// The function that gives the one-element result of `f` and its gradients, as a ValueAndGrad.
template <class F>
auto value_and_grad(F f, GradOptions options = {}) {
  return [f = detail::Mutable<F>{std::move(f)},
          options = std::move(options)]<class... Arguments>(Arguments&&... arguments) {
    detail::Differentiation pass("value_and_grad", options.argnums);
    ValueAndGrad result{pass.call(f.function, std::forward<Arguments>(arguments)...), {}};
    result.grads = pass.gradient(result.value);
    return result;
  };
}

/// Calls `f`, which returns a tensor or a vector, array or tuple of them, and keeps its backward
/// pass.
template <class F, class... Arguments>
auto vjp(F&& f, Arguments&&... arguments) {
  detail::Differentiation pass("vjp", {});
  auto value = pass.call(f, std::forward<Arguments>(arguments)...);
  Pullback pullback = pass.pullback(value);
  return ValueAndPullback<decltype(value)>{std::move(value), std::move(pullback)};
}

/// Runs value_and_grad() once, and reports the tape at the end of the forward pass, with the
/// timeline of both passes.
template <class F, class... Arguments>
MemoryReport profile_memory(F&& f, Arguments&&... arguments) {
  detail::Differentiation pass("profile_memory", {}, {.timeline = true});
  const Tensor value = pass.call(f, std::forward<Arguments>(arguments)...);
  MemoryReport report = pass.memory();
  pass.gradient(value);
  report.timeline = pass.memory().timeline;
  return report;
}

}  // namespace leangrad
