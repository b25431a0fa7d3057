// Equations with known solutions, and the ways to solve them.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include <leangrad/leangrad.hpp>

#include "ode/integrator.hpp"
#include "support.hpp"

using Numbers = std::vector<double>;
using lg::OdeOptions;
using lg::OdeSensitivity;

inline Outcome has_stiff_solver(boost::unit_test::test_unit_id /*test*/) {
  Outcome outcome(lg::detail::ode::has_cvodes());
  outcome.message() << "leangrad was built without SUNDIALS";
  return outcome;
}

/// Defines a test of `options`, for both kinds of sensitivity. Its twin has the stiff solver.
#define TEST_EACH_METHOD(test)                                                               \
  static void test##_with(OdeOptions options);                                               \
  BOOST_AUTO_TEST_CASE(test) { for_each_sensitivity(false, test##_with); }                   \
  BOOST_AUTO_TEST_CASE(test##_if_stiff, *boost::unit_test::precondition(has_stiff_solver)) { \
    for_each_sensitivity(true, test##_with);                                                 \
  }                                                                                          \
  static void test##_with(OdeOptions options)

inline void for_each_sensitivity(bool stiff, void (*test)(OdeOptions)) {
  for (const auto sensitivity : {OdeSensitivity::forward, OdeSensitivity::adjoint}) {
    BOOST_TEST_CONTEXT((sensitivity == OdeSensitivity::forward ? "forward" : "adjoint")) {
      test({.rtol = 1e-10, .atol = 1e-10, .stiff = stiff, .sensitivity = sensitivity});
    }
  }
}

/// y = y0 / (1 + (exp(-p0 t) - 1) (1 - y0 p1)).
struct LogisticGrowth {
  auto operator()(double /*t*/, const auto& y, const auto& p) const {
    return std::vector{p[0] * y[0] * (1 - p[1] * y[0])};
  }

  static auto solution(const auto& elapsed, const auto& y0, const auto& p0, const auto& p1) {
    return y0 / (1 + lg::expm1(-p0 * elapsed) * (1 - y0 * p1));
  }
};

/// y'' = p^power - y. From rest, y = p^power (1 - cos t).
struct ForcedSpring {
  auto operator()(double /*t*/, const auto& y, const auto& p) const {
    return std::array{y[1], (is_squared ? p[0] * p[0] : p[0]) - y[0]};
  }

  bool is_squared = false;
};

struct Predation {
  auto operator()(double t, const auto& y, const auto& p) const {
    return std::vector{(p[0] - p[1] * y[1]) * y[0] + 0.1 * t, (y[0] - p[2]) * y[1]};
  }
};

/// y[i]' = -p[i] y[i].
struct Decays {
  auto operator()(double /*t*/, auto y, const auto& p) const {
    for (std::size_t i = 0; i < y.size(); ++i) y[i] *= -p[i];
    return y;
  }
};

inline Tensor stacked_rows(const std::vector<Numbers>& rows) {
  Tensors each;
  for (const Numbers& row : rows) each.push_back(lg::tensor(row));
  return lg::stack(each);
}
