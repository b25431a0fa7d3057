/// @file
/// Derivatives of functions that are generic in their number type.
///
/// The point is a `std::vector` or `std::array` of numbers or, with leangrad/eigen.hpp, any dense
/// Eigen object. The function gets the same kind of container, of Real or Dual. The elements of a
/// matrix count in row-major order.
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

#include <cstddef>
#include <span>
#include <vector>

#include "leangrad/scalar/container.hpp"
#include "leangrad/scalar/stream.hpp"

namespace leangrad {

namespace detail {

/// The elements of `x` as the next inputs of a stream, along `direction` if `T` is Dual.
template <class T, class X>
auto watched(Stream& stream, const X& x, const double* direction = nullptr) {
  const NodeId first = stream.add_inputs(matrix_size(x).size());
  return transformed<T>(x, [node = first, direction]<class E>(const E& element) mutable -> T {
    static_assert(!Active<E>,
                  "leangrad: the point must hold plain numbers. Use hessian or hvp, since "
                  "derivatives of scalar code do not nest.");
    const Real input = ChainRule::make(static_cast<double>(element), node++);
    if constexpr (std::is_same_v<T, Dual>) {
      return ChainRule::pair(input, *direction++);
    } else {
      static_cast<void>(direction);
      return input;
    }
  });
}

/// Calls `use(gradient)` for `f` or, if `T` is Dual, for its slope along `direction`.
template <class T, class F, class X, class Use>
T differentiate_once(const char* operation, F& f, const X& x, const double* direction, Use use) {
  Stream stream(operation);
  auto inputs = watched<T>(stream, x, direction);
  static_assert(
      requires { f(inputs); },
      "leangrad: the function must be generic in its number type. Give it one "
      "parameter, of type `const auto&`.");
  static_assert(std::is_convertible_v<decltype(f(inputs)), T>,
                "leangrad: the function must return one number. Use jacobian for several.");
  const T y = f(inputs);
  std::array<Real, 1> output;
  if constexpr (std::is_same_v<T, Dual>) {
    ChainRule::require_usable(ChainRule::primal(y));
    output[0] = ChainRule::tangent(y);
  } else {
    output[0] = y;
  }
  stream.close(output);
  use(Sweeper(stream, output).backward(0).data());
  return y;
}

/// Averages a square matrix with its transpose, from which it differs by rounding.
void symmetrise(std::span<double> matrix, std::size_t n);

}  // namespace detail

/// The value and the gradient of scalar code, from one call of it.
/// @param f It takes a container of Real, of the same kind as `x`, and returns one number.
/// @param x The point: a `std::vector`, a `std::array` or a dense Eigen object, of plain numbers.
/// @param[out] gradient A container, which is resized to the shape of `x` if it can be.
/// @return `f(x)`
/// @throws ShapeError If `gradient` has another size, and cannot be resized.
/// @throws TapeError If `f` computes with a Real from another call or thread.
template <class F, detail::Container X, detail::Container Gradient>
double gradient(F&& f, const X& x, Gradient&& gradient) {
  const auto write = [&, extent = detail::matrix_size(x)](const double* values) {
    detail::fill("gradient", "the gradient", gradient, extent, values);
  };
  return detail::differentiate_once<Real>("gradient", f, x, nullptr, write).value();
}

/// The gradient of scalar code, in a container of `double` like `x`.
template <class F, detail::Container X>
auto gradient(F&& f, const X& x) {
  auto result = detail::AdapterOf<X>::template like<double>(x);
  leangrad::gradient(f, x, result);
  return result;
}

/// The values and the Jacobian of scalar code, from one call of it.
///
/// It then makes one pass over the recorded operations for each row or each column, whichever are
/// fewer.
/// @param f It takes a container of Real, and returns a container or one number.
/// @param x The point, as for gradient().
/// @param[out] jacobian An Eigen matrix or a vector of vectors, which gets a row for each value of
///   `f` and a column for each element of `x`.
/// @return `f(x)`, as `double`.
/// @throws ShapeError If `jacobian` has another size, and cannot be resized.
template <class F, detail::Container X, class Jacobian>
auto jacobian(F&& f, const X& x, Jacobian&& jacobian) {
  detail::Stream stream("jacobian");
  auto inputs = detail::watched<Real>(stream, x);
  static_assert(
      requires { f(inputs); },
      "leangrad: the function must be generic in its number type. Give it one "
      "parameter, of type `const auto&`.");
  const auto& y = f(inputs);
  const std::vector<Real> outputs = detail::flattened<Real>(y);
  stream.close(outputs);

  const detail::MatrixSize extent{outputs.size(), stream.inputs()};
  std::vector<double> matrix(extent.size());
  detail::Sweeper(stream, outputs).jacobian(matrix);
  detail::fill("jacobian", "the Jacobian", jacobian, extent, matrix.data());
  return detail::shaped_like(y, detail::flattened<double>(outputs).data());
}

/// The Jacobian of scalar code: an `Eigen::MatrixXd` if `x` is Eigen's, or else a vector of rows.
template <class F, detail::Container X>
auto jacobian(F&& f, const X& x) {
  typename detail::AdapterOf<X>::Table result;
  leangrad::jacobian(f, x, result);
  return result;
}

/// The Hessian of scalar code times a vector, from one call of it. The Hessian is never formed.
/// @param f It takes a container of Dual, and returns one number.
/// @param x The point, as for gradient().
/// @param direction The vector, with as many elements as `x`.
/// @param[out] product A container, which is resized to the shape of `x` if it can be.
/// @return `f(x)`
/// @throws ShapeError If `direction` has another size, or `product` has and cannot be resized.
template <class F, detail::Container X, detail::Container Direction, detail::Container Product>
double hvp(F&& f, const X& x, const Direction& direction, Product&& product) {
  const detail::MatrixSize extent = detail::matrix_size(x);
  const std::vector<double> along = detail::flattened<double>(direction);
  if (along.size() != extent.size()) {
    detail::throw_wrong_size("hvp", "the direction", extent, detail::matrix_size(direction));
  }
  const auto write = [&](const double* values) {
    detail::fill("hvp", "the product", product, extent, values);
  };
  return detail::differentiate_once<Dual>("hvp", f, x, along.data(), write).value();
}

/// The Hessian of scalar code times `direction`, in a container of `double` like `x`.
template <class F, detail::Container X, detail::Container Direction>
auto hvp(F&& f, const X& x, const Direction& direction) {
  auto result = detail::AdapterOf<X>::template like<double>(x);
  leangrad::hvp(f, x, direction, result);
  return result;
}

/// The value, the gradient and the Hessian of scalar code, from one call of it for each element of
/// `x`.
/// @param f It takes a container of Dual, and returns one number.
/// @param x The point, as for gradient(), with `n` elements.
/// @param[out] gradient A container, which is resized to the shape of `x` if it can be.
/// @param[out] hessian An Eigen matrix or a vector of vectors, `n` by `n`. It is exactly symmetric.
/// @return `f(x)`
/// @throws ShapeError If a result has another size, and cannot be resized.
template <class F, detail::Container X, detail::Container Gradient, class Hessian>
double hessian(F&& f, const X& x, Gradient&& gradient, Hessian&& hessian) {
  const std::size_t n = detail::matrix_size(x).size();
  std::vector<double> direction(n);
  std::vector<double> slopes(n);
  std::vector<double> matrix;
  matrix.reserve(n * n);
  const auto append = [&](const double* row) { matrix.insert(matrix.end(), row, row + n); };
  const auto along = [&] {
    return detail::differentiate_once<Dual>("hessian", f, x, direction.data(), append);
  };
  Dual y = n == 0 ? along() : Dual();
  for (std::size_t i = 0; i < n; ++i) {
    direction[i] = 1;
    y = along();
    direction[i] = 0;
    slopes[i] = detail::ChainRule::tangent(y).value();
  }
  detail::symmetrise(matrix, n);
  detail::fill("hessian", "the gradient", gradient, detail::matrix_size(x), slopes.data());
  detail::fill("hessian", "the Hessian", hessian, {n, n}, matrix.data());
  return y.value();
}

/// Returns `f(x)` for scalar code, and writes its Hessian to an Eigen matrix or a vector of
/// vectors.
template <class F, detail::Container X, class Hessian>
double hessian(F&& f, const X& x, Hessian&& hessian) {
  return leangrad::hessian(f, x, std::vector<double>(), hessian);
}

/// The Hessian of scalar code: an `Eigen::MatrixXd` if `x` is Eigen's, or else a vector of rows.
template <class F, detail::Container X>
auto hessian(F&& f, const X& x) {
  typename detail::AdapterOf<X>::Table result;
  leangrad::hessian(f, x, result);
  return result;
}

}  // namespace leangrad
