/// @file
/// Checks the gradient of scalar code, for use from any test framework.
/// @code
/// auto sinc = [](const auto& x) { return x[0] == 0 ? decltype(+x[0])(1) : sin(x[0]) / x[0]; };
/// const auto result = lg::testing::check_gradient(sinc, std::vector{0.0});
/// std::cerr << result.failure << result.warning;
/// @endcode
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "leangrad/scalar/derivatives.hpp"
#include "leangrad/testing/check_result.hpp"

namespace leangrad {

namespace testing {

/// What check_gradient() asks of a function.
struct GradientOptions {
  double tolerance = 1e-6;  ///< The relative error allowed, beyond that of the differences.
};

/// The outcome of check_gradient(). A warning alone does not fail it.
struct GradientResult : CheckResult {
  /// Says that a branch was taken on an exact tie of active values. It is empty if none was.
  std::string warning;
};

}  // namespace testing

namespace detail {

using RealsFunction = std::function<std::vector<Real>(const std::vector<Real>&)>;

testing::GradientResult check_reals(const RealsFunction& f, const std::vector<double>& x,
                                    const testing::GradientOptions& options);

}  // namespace detail

namespace testing {

/// Compares the gradient of scalar code with finite differences of its values.
///
/// It also warns if `f` compared equal values, one of which has a derivative. A branch such as
/// `if (x == 0) return 0;` is differentiated as it is taken, which is how unchanged code loses a
/// derivative in silence. Of a large point it tries a seeded sample of the elements, and a random
/// direction. To check second derivatives, pass a function that returns the gradient.
/// @param f It takes a container of Real like `x`, and returns a number or a container. It
///   is called many times.
/// @param x The point, as for gradient().
/// @param options The tolerance.
/// @return The worst failure and the warning, if there are any.
/// @throws DomainError If the tolerance is negative, or the point is not finite.
template <class F, detail::Container X>
GradientResult check_gradient(F&& f, const X& x, const GradientOptions& options = {}) {
  const auto listed = [&](const std::vector<Real>& elements) {
    auto inputs = detail::shaped_like(x, elements.data());
    return detail::flattened<Real>(detail::call_generic(f, inputs));
  };
  return detail::check_reals(listed, detail::flattened<double>(x), options);
}

}  // namespace testing
}  // namespace leangrad
