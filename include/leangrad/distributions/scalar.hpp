/// @file
/// Log-densities of single numbers, for scalar code. They run the tensors' own formulas.
#pragma once

#include <array>
#include <span>

#include "leangrad/distributions/family.hpp"
#include "leangrad/scalar/real.hpp"

namespace leangrad {

namespace detail {

/// `inputs` are the value, then the parameters. `T` is double, Real or Dual.
template <class T>
T scalar_log_prob(const distributions::Family& family, std::span<const T> inputs);

}  // namespace detail

namespace distributions {

/// The log-density of `value`, given all the family's parameters in its constructor's order.
/// Each is a number, a Real or a Dual, and the result is a `double` if all are numbers.
/// An invalid parameter, or a value outside the support, throws DomainError.
template <detail::ScalarOperand Value, detail::ScalarOperand... Parameters>
auto log_prob(const Family& family, const Value& value, const Parameters&... parameters) {
  using T = detail::Widest<Value, Parameters...>;
  return detail::scalar_log_prob<T>(family, std::array{T(value), T(parameters)...});
}

/// The same for the family of a distribution, as in `log_prob<Normal>(y, mu, sigma)`.
template <class D, detail::ScalarOperand Value, detail::ScalarOperand... Parameters>
auto log_prob(const Value& value, const Parameters&... parameters) {
  return distributions::log_prob(D::family(), value, parameters...);
}

}  // namespace distributions
}  // namespace leangrad
