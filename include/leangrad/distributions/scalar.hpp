/// @file
/// Log-densities of single numbers, for scalar code on Real. They run the same formulas as the
/// distributions of tensors.
/// @code
/// auto f = [](const auto& p) { return dist::log_prob<dist::Normal>(0.4, p[0], p[1]); };
/// std::vector<double> slopes = lg::gradient(f, std::vector{0.0, 1.0});
/// @endcode
#pragma once

#include <cstddef>

#include "leangrad/distributions/family.hpp"
#include "leangrad/scalar/real.hpp"

namespace leangrad {

namespace detail {

/// Its inputs are the value, then the parameters.
const ScalarCode& log_prob_code(const distributions::Family& family, std::size_t parameters);

}  // namespace detail

namespace distributions {

/// The log-density or log-mass of one value.
/// @param family Such as `Bernoulli::logits_family()`.
/// @param value A built-in number, or an active one such as a Real.
/// @param parameters All of the family's, in its order, even those that have a default in its
///   constructor. Each is a built-in or an active number.
/// @return An active number if any argument is one, or else a `double`.
/// @throws DomainError If a parameter is out of range, or the value is outside the support.
/// @throws TypeError If the family takes another number of parameters.
template <detail::ScalarOperand Value, detail::ScalarOperand... Parameters>
auto log_prob(const Family& family, const Value& value, const Parameters&... parameters) {
  return detail::call_scalar(detail::log_prob_code(family, sizeof...(Parameters)), value,
                             parameters...);
}

/// The log-density or log-mass of one value under `D::family()`, as in
/// `log_prob<Normal>(y, mu, sigma)`. It takes and throws what the form with a Family does.
template <class D, detail::ScalarOperand Value, detail::ScalarOperand... Parameters>
auto log_prob(const Value& value, const Parameters&... parameters) {
  return distributions::log_prob(D::family(), value, parameters...);
}

}  // namespace distributions
}  // namespace leangrad
