/// @file
/// Reverse-mode derivatives of functions. They nest, to any order.
///
/// @code
/// auto f = [](const lg::Tensor& a, const lg::Tensor& b) { return lg::sum(a * b); };
/// lg::Tensor da = lg::grad(f)(u, v);                  // v
/// auto [value, grads] = lg::value_and_grad(f)(u, v);  // grads is {v, u}
/// @endcode
///
/// An argument is a tensor, a vector of tensors, a struct with LEANGRAD_FIELDS or a container of
/// such structs. Anything else passes through as a constant. A real number becomes a tensor if the
/// function needs one there, or if no argument is a tensor.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "leangrad/autodiff/imminent_backward.hpp"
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
  /// `grads[i]` belongs to argument i, where a vector or a struct counts as its tensors, in the
  /// order of tree_leaves(). It is undefined for what was not differentiated. See tree_unflatten().
  std::vector<Tensor> grads;
};

/// A function's value with its backward pass.
template <class Output>
struct ValueAndPullback {
  Output value;       ///< What the function returned.
  Pullback pullback;  ///< `pullback(dy)[i]` belongs to argument i, counted as in ValueAndGrad.
};

/// The function that gives the gradient of `f` for its first argument.
///
/// That argument is a number or any Tree. The gradient has its type, shapes and dtypes, and is zero
/// where the result does not depend on it. The further arguments are constants.
/// @param f Returns a tensor with one element.
/// @throws ShapeError from the call, if the result has not exactly one element.
/// @throws TypeError from the call, if the result or a first argument outside a struct is not `f32`
///   or `f64`.
template <class F>
auto grad(F f) {
  return [f = detail::Mutable<F>{std::move(f)}]<class First, class... Rest>(First&& first,
                                                                            Rest&&... rest) {
    using namespace detail;
    try {
      auto x = as_variable(std::forward<First>(first), rest...);
      const Derivatives<decltype(x)> gradient(x);
      const ImminentBackward imminent;
      Differentiation pass("grad", first_argument);
      return gradient.with(
          pass.gradient(pass.call_at(f.function, std::move(x), std::forward<Rest>(rest)...)));
    } catch (const std::bad_alloc&) {
      throw_out_of_memory("grad");
    }
  };
}

/// The function that gives the result of `f` and its gradients, as a ValueAndGrad.
/// @param f Returns a tensor with one element.
/// @param options Which arguments to differentiate. Name them to save the work for the data.
/// @throws ShapeError from the call, if the result has not exactly one element, or if `argnums` is
///   out of range.
/// @throws TypeError from the call, if `argnums` names an argument that can have no gradient.
template <class F>
auto value_and_grad(F f, GradOptions options = {}) {
  return [f = detail::Mutable<F>{std::move(f)},
          options = std::move(options)]<class... Arguments>(Arguments&&... arguments) {
    const detail::ImminentBackward imminent;
    detail::Differentiation pass("value_and_grad", options.argnums);
    ValueAndGrad result{pass.call(f.function, std::forward<Arguments>(arguments)...), {}};
    result.grads = pass.gradient(result.value);
    return result;
  };
}

/// Calls `f`, and keeps its backward pass for any number of vector-Jacobian products.
/// @param f Returns any Tree.
/// @param arguments Every floating-point tensor among them is differentiated.
/// @returns A ValueAndPullback. Its pullback takes a cotangent like the value, or a vector with one
///   for each of the value's tensors.
template <class F, class... Arguments>
auto vjp(F&& f, Arguments&&... arguments) {
  detail::Differentiation pass("vjp", {});
  auto value = pass.call(f, std::forward<Arguments>(arguments)...);
  Pullback pullback = pass.pullback(value);
  return ValueAndPullback<decltype(value)>{std::move(value), std::move(pullback)};
}

/// Runs value_and_grad() once, and reports the tape at the end of the forward pass, with the
/// timeline of both passes.
/// @param options For that tape, as in `{.locations = true}`. It has a timeline in any case.
/// @param f Returns a tensor with one element.
/// @param arguments Every floating-point tensor among them is differentiated.
/// @throws ShapeError if the result has not exactly one element.
template <class F, class... Arguments>
MemoryReport profile_memory(TapeOptions options, F&& f, Arguments&&... arguments) {
  options.timeline = true;
  detail::Differentiation pass("profile_memory", {}, options);
  const Tensor value = pass.call(f, std::forward<Arguments>(arguments)...);
  MemoryReport report = pass.memory();
  pass.gradient(value);
  report.timeline = pass.memory().timeline;
  return report;
}

/// The same, with the default options.
template <class F, class... Arguments>
requires(!std::is_same_v<std::remove_cvref_t<F>, TapeOptions>) MemoryReport
    profile_memory(F&& f, Arguments&&... arguments) {
  return profile_memory(TapeOptions(), f, std::forward<Arguments>(arguments)...);
}

}  // namespace leangrad
