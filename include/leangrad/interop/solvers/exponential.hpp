/// @file
/// `exp()` of Eigen's unsupported module, for active numbers. Eigen would take it from a Schur
/// form, which has no derivative at zero. Include leangrad/eigen.hpp.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "leangrad/interop/solvers/parts.hpp"

/// @cond
// Declared here, so that the module may be included later or not at all.
namespace Eigen::internal {

template <class T>
struct is_exp_known_type;
template <class Given, class RealScalar>
struct matrix_exp_computeUV;

template <leangrad::detail::Active T>
struct is_exp_known_type<T> : true_type {};

/// The odd and even parts of Padé's numerator, from which Eigen forms the quotient and squares it.
/// The degree is the highest, however small the matrix, since a lower one suits only the values.
template <class Given, leangrad::detail::Active T>
struct matrix_exp_computeUV<Given, T> {
  template <class A>
  static void run(const A& given, Given& odd, Given& even, int& squarings) {
    using namespace leangrad::detail::solvers;
    using Z = typename Given::Scalar;
    constexpr int degree = 13;
    constexpr double largest_norm = 4;
    MatrixX<Z> a = given;
    const double norm = a.size() > 0 ? plain_values(a).cwiseAbs().colwise().sum().maxCoeff() : 0;
    squarings = 0;
    if (leangrad::detail::ieee::isfinite(norm)) std::frexp(norm / largest_norm, &squarings);
    squarings = std::max(squarings, 0);
    a *= std::ldexp(1.0, -squarings);

    const MatrixX<Z> square = times(a, a);
    MatrixX<Z> power = MatrixX<Z>::Identity(a.rows(), a.cols());
    std::array sums{MatrixX<Z>(power * 0.0), MatrixX<Z>(power * 0.0)};
    double coefficient = 1;
    for (int k = 0; k <= degree; ++k) {
      if (k > 0 && k % 2 == 0) power = times(power, square);
      sums[k % 2] += power * coefficient;
      coefficient *= (degree - k) / ((2.0 * degree - k) * (k + 1));
    }
    even = sums[0];
    odd = times(a, sums[1]);
  }
};

}  // namespace Eigen::internal
/// @endcond
