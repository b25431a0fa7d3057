/// @file
/// Products of a Jacobian or a Hessian with a vector.
///
/// The point and the direction are each a Tensor, or each a vector of them. Further arguments are
/// passed on to the function as constants.
#pragma once

#include <utility>
#include <vector>

#include "leangrad/transforms/grad.hpp"

namespace leangrad {

/// A function's value with its directional derivative.
template <class Output>
struct ValueAndTangent {
  Output value;    ///< What the function returned.
  Output tangent;  ///< Its rate of change along the direction.
};

namespace detail {

/// The tangents, in the dtypes of the inputs. Throws unless their shapes match.
std::vector<Tensor> checked_tangents(const char* operation, const std::vector<Tensor>& inputs,
                                     std::vector<Tensor> tangents);

std::vector<Tensor> transposed(const Pullback& pullback, const std::vector<Tensor>& outputs,
                               std::vector<Tensor> tangents);

}  // namespace detail

/// `f(x, ...)` and its derivative along `direction`. It transposes the pullback, so every rule
/// supports it, at the cost of two backward passes.
template <class F, class Point = Tensor, class Direction = Point, class... Rest>
auto jvp(F&& f, const Point& point, const Direction& direction, Rest&&... rest) try {
  using namespace detail;
  const VariableType<Point> x = as_variable(point, direction, rest...);
  std::vector<Tensor> tangents =
      checked_tangents("jvp", tree_leaves(x), tree_leaves(as_variable(direction, x)));
  Differentiation pass("jvp", first_argument);
  auto value = pass.call(f, x, std::forward<Rest>(rest)...);
  using Output = decltype(value);
  auto tangent = Skeleton<Output>(value).with(
      transposed(pass.pullback(value), tree_leaves(value), std::move(tangents)));
  return ValueAndTangent<Output>{std::move(value), std::move(tangent)};
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("jvp");
}

/// The Hessian of the one-element `f(x, ...)` times `direction`, without forming the Hessian.
template <class F, class Point = Tensor, class Direction = Point, class... Rest>
auto hvp(F&& f, const Point& point, const Direction& direction, Rest&&... rest) try {
  using namespace detail;
  const VariableType<Point> x = as_variable(point, direction, rest...);
  std::vector<Tensor> tangents =
      checked_tangents("hvp", tree_leaves(x), tree_leaves(as_variable(direction, x)));
  Tape tape;
  std::vector<Tensor> sources = tree_leaves(x);
  for (Tensor& source : sources) source = tape.watch(source);
  const auto slopes =
      grad(std::forward<F>(f))(Skeleton(x).with(std::vector(sources)), std::forward<Rest>(rest)...);
  return Skeleton(x).with(tape.gradient(tree_leaves(slopes), sources, std::move(tangents)));
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("hvp");
}

}  // namespace leangrad
