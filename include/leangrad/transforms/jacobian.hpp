/// @file
/// Whole matrices of derivatives.
#pragma once

#include <utility>

#include "leangrad/transforms/grad.hpp"

namespace leangrad {

namespace detail {

Tensor jacobian_from(const char* operation, const Pullback& pullback, const Tensor& y,
                     const Tensor& x);

template <class F>
auto jacobian(const char* operation, F f) {
  return
      [operation, f = Mutable<F>{std::move(f)}]<class... Rest>(const auto& first, Rest&&... rest) {
        const Tensor x = as_variable(first);
        Differentiation pass(operation, first_argument);
        const Tensor y = pass.call(f.function, x, std::forward<Rest>(rest)...);
        return jacobian_from(operation, pass.pullback(y), y, x);
      };
}

}  // namespace detail

/// The function that gives the derivatives of `y = f(x, ...)` for the tensor `x`, in the shape of
/// `y` followed by that of `x`. It takes one backward pass for each element of `y`.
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
