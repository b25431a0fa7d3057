/// @file
/// Derivatives of functions that are generic in their number type.
///
/// The point is a `std::vector` or `std::array` of numbers or, with leangrad/eigen.hpp, any dense
/// Eigen object. The function gets the same kind of container, of Real or Dual. The elements of a
/// matrix count in row-major order.
///
/// These calls nest. If the point holds active numbers, as it does inside another such call, so do
/// the results, and the function may capture any number that those could hold. At a point of plain
/// numbers the results are plain too, so a capture that has a derivative throws TapeError.
/// @code
/// auto rosenbrock = [](const auto& p) {
///   return pow(1 - p[0], 2) + 100 * pow(p[1] - p[0] * p[0], 2);
/// };
/// const std::vector x{-1.2, 1.0};
/// std::vector<double> slopes;
/// double value = lg::gradient(rosenbrock, x, slopes);
/// std::vector<std::vector<double>> curvature = lg::hessian(rosenbrock, x);
/// @endcode
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/scalar/container.hpp"
#include "leangrad/scalar/stream.hpp"
#include "leangrad/scalar/sweeps/linear_map.hpp"

namespace leangrad {

namespace detail {

/// The elements of `x` as the next inputs of a stream, each with the inner number `inner(element)`.
template <class S, class X, class Convert>
auto watched(Stream& stream, const X& x, Convert inner) {
  using T = reals::Taped<S>;
  return converted<T>(
      x, [inner, node = stream.add_inputs(element_count(x))](const auto& element) mutable {
        return ChainRule<T>::at_node(inner(element), take_node(node));
      });
}

template <class S, class X>
auto watched(Stream& stream, const X& x) {
  return watched<S>(stream, x, [](const auto& element) { return converted_to<S>(element); });
}

/// The same, with a tangent for each.
template <class S, class X>
auto watched_along(Stream& stream, const X& x, const S* direction) {
  return watched<Jet<S>>(stream, x, [&](const auto& element) {
    Jet<S> jet = converted_to<S>(element);
    ChainRule<Jet<S>>::tangent(jet) = *direction++;
    return jet;
  });
}

/// Stops recording. Throws unless the outputs are constants or the stream's own.
template <class T>
void close(Stream& stream, std::span<const T> outputs) {
  for (const T& output : outputs) ChainRule<T>::require_usable(output);
  stream.close();
}

template <class F, class Inputs, class... Data>
decltype(auto) call_generic(F& f, Inputs& inputs, const Data&... data) {
  static_assert(
      requires { f(inputs, data...); },
      "leangrad: the function must be generic in its number type. Give it one "
      "parameter, of type `const auto&`, before any for data.");
  return f(inputs, data...);
}

/// The one number that a function has returned.
template <class T, class Y>
T only_result(Y&& y) {
  static_assert(Active<Y> || std::is_convertible_v<Y, T>,
                "leangrad: the function must return one number. Use jacobian for several.");
  if constexpr (Active<Y>) {
    return converted_to<T>(y);
  } else {
    return std::forward<Y>(y);
  }
}

/// Runs `f` on the inputs of an open stream, and then calls `make_use()(j, slope)` with its
/// gradient. Gives the inner number of the result.
template <class S, class F, class Inputs, class Use>
S differentiate_once(Stream& stream, F& f, Inputs inputs, Use make_use) {
  using T = reals::Taped<S>;
  const std::size_t n = element_count(inputs);
  const std::array y{only_result<T>(call_generic(f, inputs))};
  close<T>(stream, y);
  LinearMap<S>(stream, n, y).pull(std::array{S(1)}, make_use());
  return inner(y[0]);
}

/// The same along a direction, so that each slope comes with an element of the Hessian times that.
template <class S, class F, class X, class Use>
Jet<S> differentiate_twice(const char* operation, F& f, const X& x, const std::vector<S>& direction,
                           Use make_use) {
  Stream stream(operation, std::type_identity<Jet<S>>());
  return differentiate_once<Jet<S>>(stream, f, watched_along(stream, x, direction.data()),
                                    make_use);
}

/// A container like `x`, or a Jacobian for it, of the numbers that derivatives at `x` are.
template <class X>
auto gradient_for(const X& x) {
  return AdapterOf<X>::template like<WidestElement<X>>(x);
}
template <class X>
using TableFor = typename AdapterOf<X>::template Table<WidestElement<X>>;

}  // namespace detail

/// The value and the gradient of scalar code, from one call of it.
/// @param f It takes a container of Real, of the same kind as `x`, and returns one number.
/// @param x The point: a `std::vector`, a `std::array` or a dense Eigen object.
/// @param[out] gradient A container, which is resized to the shape of `x` if it can be.
/// @return `f(x)`, as a `double` unless `x` holds active numbers.
/// @throws ShapeError If `gradient` has another size, and cannot be resized.
/// @throws TapeError If `f` computes with a Real from another call or thread, or if `gradient`
///   holds plain numbers and would lose the derivatives of an enclosing call.
template <class F, detail::Container X, detail::Container Gradient>
detail::WidestElement<X> gradient(F&& f, const X& x, Gradient&& gradient) {
  using S = detail::WidestElement<X>;
  const detail::MatrixSize extent = detail::matrix_size(x);
  detail::Stream stream("gradient", std::type_identity<S>());
  return detail::differentiate_once<S>(stream, f, detail::watched<S>(stream, x), [&] {
    return detail::Destination("gradient", "the gradient", gradient, extent);
  });
}

/// The gradient of scalar code, in a container like `x`.
template <class F, detail::Container X>
auto gradient(F&& f, const X& x) {
  auto result = detail::gradient_for(x);
  leangrad::gradient(f, x, result);
  return result;
}

/// The values and the Jacobian of scalar code, from one call of it.
///
/// It then passes over the recorded operations for the rows or for the columns, whichever are
/// fewer, and takes several in each pass. With few columns, forward_jacobian() is quicker.
/// @param f It takes a container of Real, and returns a container or one number.
/// @param x The point, as for gradient().
/// @param[out] jacobian An Eigen matrix, or a vector or an array of rows, which gets a row for each
///   value of `f` and a column for each element of `x`.
/// @return `f(x)`, as `double` unless `x` holds active numbers.
/// @throws ShapeError If `jacobian` has another size, and cannot be resized.
template <class F, detail::Container X, class Jacobian>
auto jacobian(F&& f, const X& x, Jacobian&& jacobian) {
  using S = detail::WidestElement<X>;
  using T = reals::Taped<S>;
  detail::Stream stream("jacobian", std::type_identity<S>());
  auto inputs = detail::watched<S>(stream, x);
  const std::size_t n = detail::element_count(x);
  const auto& y = detail::call_generic(f, inputs);
  const std::vector<T> outputs = detail::flattened<T>(y);
  detail::close<T>(stream, outputs);

  auto values = detail::converted<S>(
      y, [next = outputs.begin()](const auto& /*y*/) mutable { return detail::inner(*next++); });
  detail::LinearMap<S>(stream, n, outputs)
      .for_each_element(
          detail::Destination("jacobian", "the Jacobian", jacobian, {outputs.size(), n}));
  return values;
}

/// The Jacobian of scalar code: an Eigen matrix if `x` is Eigen's, or else a vector of rows.
template <class F, detail::Container X>
auto jacobian(F&& f, const X& x) {
  detail::TableFor<X> result;
  leangrad::jacobian(f, x, result);
  return result;
}

/// The value and the gradient of scalar code, and its Hessian times a vector, from one call of it.
/// The Hessian is never formed.
/// @param f It takes a container of Dual, and returns one number.
/// @param x The point, as for gradient().
/// @param direction The vector, with as many elements as `x`.
/// @param[out] gradient,product Containers, which are resized to the shape of `x` if they can be.
/// @return `f(x)`
/// @throws ShapeError If `direction` has another size, or a result has and cannot be resized.
template <class F, detail::Container X, detail::Container Direction, detail::Container Gradient,
          detail::Container Product>
detail::WidestElement<X> hvp(F&& f, const X& x, const Direction& direction, Gradient&& gradient,
                             Product&& product) {
  using S = detail::WidestElement<X>;
  const detail::MatrixSize extent = detail::matrix_size(x);
  const std::vector<S> along = detail::flattened<S>(direction);
  if (along.size() != extent.size()) {
    detail::throw_wrong_size("hvp", "the direction", extent, detail::matrix_size(direction));
  }
  return detail::inner(detail::differentiate_twice("hvp", f, x, along, [&] {
    return [slopes = detail::Destination("hvp", "the gradient", gradient, extent),
            curvatures = detail::Destination("hvp", "the product", product, extent)](
               std::size_t j, const detail::Jet<S>& slope) {
      slopes(j, detail::inner(slope));
      curvatures(j, detail::ChainRule<detail::Jet<S>>::tangent(slope));
    };
  }));
}

/// Returns `f(x)` for scalar code, and writes its Hessian times `direction` to `product`.
template <class F, detail::Container X, detail::Container Direction, detail::Container Product>
detail::WidestElement<X> hvp(F&& f, const X& x, const Direction& direction, Product&& product) {
  return leangrad::hvp(f, x, direction, detail::gradient_for(x), product);
}

/// The Hessian of scalar code times `direction`, in a container like `x`.
template <class F, detail::Container X, detail::Container Direction>
auto hvp(F&& f, const X& x, const Direction& direction) {
  auto result = detail::gradient_for(x);
  leangrad::hvp(f, x, direction, result);
  return result;
}

/// The value, the gradient and the Hessian of scalar code, from one call of it for each element of
/// `x`.
/// @param f It takes a container of Dual, and returns one number.
/// @param x The point, as for gradient(), with `n` elements.
/// @param[out] gradient A container, which is resized to the shape of `x` if it can be.
/// @param[out] hessian An Eigen matrix, or a vector or an array of rows, `n` by `n`. It is exactly
///   symmetric.
/// @return `f(x)`
/// @throws ShapeError If a result has another size, and cannot be resized.
template <class F, detail::Container X, detail::Container Gradient, class Hessian>
detail::WidestElement<X> hessian(F&& f, const X& x, Gradient&& gradient, Hessian&& hessian) {
  using S = detail::WidestElement<X>;
  const std::size_t n = detail::element_count(x);
  std::vector<S> direction(n);
  std::vector<S> slopes(n);
  std::vector<S> matrix(n * n);
  S value{};
  for (std::size_t i = 0; i < std::max<std::size_t>(n, 1); ++i) {
    for (std::size_t j = 0; j < n; ++j) direction[j] = i == j ? 1 : 0;
    value = detail::inner(detail::differentiate_twice("hessian", f, x, direction, [&] {
      return [&](std::size_t j, const detail::Jet<S>& slope) {
        slopes[j] = detail::inner(slope);
        matrix[i * n + j] = detail::ChainRule<detail::Jet<S>>::tangent(slope);
      };
    }));
    // It differs from its transpose by rounding.
    for (std::size_t j = 0; j < i; ++j) {
      matrix[i * n + j] = matrix[j * n + i] = matrix[i * n + j] / 2 + matrix[j * n + i] / 2;
    }
  }
  detail::fill("hessian", "the gradient", gradient, detail::matrix_size(x), slopes.data());
  detail::fill("hessian", "the Hessian", hessian, {n, n}, matrix.data());
  return value;
}

/// Returns `f(x)` for scalar code, and writes its Hessian to an Eigen matrix or a vector of
/// vectors.
template <class F, detail::Container X, class Hessian>
detail::WidestElement<X> hessian(F&& f, const X& x, Hessian&& hessian) {
  return leangrad::hessian(f, x, detail::gradient_for(x), hessian);
}

/// The Hessian of scalar code: an Eigen matrix if `x` is Eigen's, or else a vector of rows.
template <class F, detail::Container X>
auto hessian(F&& f, const X& x) {
  detail::TableFor<X> result;
  leangrad::hessian(f, x, result);
  return result;
}

}  // namespace leangrad
