/// @file
/// Log-densities of single numbers, for scalar code on Real. They run the same formulas as the
/// distributions of tensors.
/// @code
/// auto f = [](const auto& p) { return dist::log_prob<dist::Normal>(0.4, p[0], p[1]); };
/// std::vector<double> slopes = lg::gradient(f, std::vector{0.0, 1.0});
/// @endcode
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

/// The log-density or log-mass of one value.
/// @param family Such as `Bernoulli::logits_family()`.
/// @param value A number, a Real or a Dual.
/// @param parameters All of the family's, in its order, even those that have a default in its
///   constructor. Each is a number, a Real or a Dual.
/// @return A Dual if any argument is one, or else a Real if any is one, or else a `double`.
/// @throws DomainError If a parameter is out of range, or the value is outside the support.
/// @throws TypeError If the family takes another number of parameters.
template <detail::ScalarOperand Value, detail::ScalarOperand... Parameters>
auto log_prob(const Family& family, const Value& value, const Parameters&... parameters) {
  using T = detail::Widest<Value, Parameters...>;
  return detail::scalar_log_prob<T>(family, std::array{T(value), T(parameters)...});
}

/// The log-density or log-mass of one value under `D::family()`, as in
/// `log_prob<Normal>(y, mu, sigma)`. It takes and throws what the form with a Family does.
template <class D, detail::ScalarOperand Value, detail::ScalarOperand... Parameters>
auto log_prob(const Value& value, const Parameters&... parameters) {
  return distributions::log_prob(D::family(), value, parameters...);
}

}  // namespace distributions
}  // namespace leangrad
