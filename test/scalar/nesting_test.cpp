#include <array>
#include <complex>
#include <numbers>

#include "scalar/generic.hpp"

namespace {

template <int Order, class F, class X>
auto nth_derivative(const F& f, const X& x) {
  if constexpr (Order == 0) {
    return f(x);
  } else {
    return lg::derivative([&](const auto& y) { return nth_derivative<Order - 1>(f, y); }, x);
  }
}

// The same in reverse mode, by one stream inside another.
template <int Order, class F, class X>
X nth_gradient(const F& f, const X& x) {
  if constexpr (Order == 0) {
    return f(x);
  } else {
    const auto lower = [&](const auto& y) { return nth_gradient<Order - 1>(f, y[0]); };
    return lg::gradient(lower, std::array{x})[0];
  }
}

const auto quartic = [](const auto& x) { return pow(x[0], 3) * x[1] + exp(x[0] * x[1]); };

// Gradient descent, whose cost may capture the numbers of an enclosing call.
template <class F, class T>
std::vector<T> minimised(const F& cost, std::vector<T> x) {
  for (int step = 0; step < 120; ++step) {
    const std::vector<T> slopes = lg::gradient(cost, x);
    for (std::size_t i = 0; i < x.size(); ++i) x[i] -= 0.125 * slopes[i];
  }
  return x;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(scalar_nesting, Fixture)

BOOST_AUTO_TEST_CASE(perturbations_are_not_confused) {
  const auto plain_point = [](auto x) {
    return x * lg::derivative([&](auto y) { return x + y; }, 1.0);
  };
  BOOST_CHECK_EQUAL(lg::derivative(plain_point, 1.0), 1);

  // x times the slope of x y^2 + y x at y = 2 is 5 x^2.
  const auto both_orders = [](auto x) {
    return x * lg::derivative([&](auto y) { return x * y * y + y * x; }, 2);
  };
  BOOST_CHECK_EQUAL(lg::derivative(both_orders, 3), 30);
  BOOST_CHECK_EQUAL(nth_gradient<1>(both_orders, 3.0), 30);
  BOOST_CHECK_EQUAL(lg::hessian([&](auto& x) { return both_orders(x[0]); }, Numbers{3})[0][0], 10);

  const auto same_point = [](const auto& x) {
    return x[0] * lg::gradient([&](const auto& y) { return x[0] + y[0] * x[0]; }, x)[0];
  };
  CHECK_VALUES(lg::tensor(lg::gradient(same_point, Numbers{3})), {6});
  CHECK_VALUES(matrix_of(lg::forward_jacobian(same_point, Numbers{3})), {6});

  const auto only_the_capture = [](auto x) {
    return lg::derivative([&](auto /*y*/) { return x * x; }, 1.0) + x;
  };
  BOOST_CHECK_EQUAL(lg::derivative(only_the_capture, 4.0), 1);
}

BOOST_AUTO_TEST_CASE(any_depth_has_its_closed_form) {
  const auto wave = [](const auto& x) { return x * sin(x); };
  CHECK_VALUES(lg::scalar(nth_derivative<5>(wave, 2.0)), {5 * std::sin(2) + 2 * std::cos(2)});
  CHECK_VALUES(lg::scalar(nth_gradient<3>(wave, 2.0)), {-3 * std::sin(2) - 2 * std::cos(2)});

  // These go through the tensors' formulas. The polygamma function of order 3 at 1 is pi^4 / 15.
  const auto special = [](const auto& x) { return lgamma(x); };
  CHECK_VALUES(lg::scalar(nth_derivative<4>(special, 1.0)), {std::pow(std::numbers::pi, 4) / 15});
  const auto density = [](const auto& x) { return dist::log_prob<dist::Normal>(x, 2 * x, x * x); };
  // That is -1 / (2 x^2) - 2 log x, and a constant.
  CHECK_VALUES(lg::scalar(nth_derivative<4>(density, 1.0)), {-48});
  CHECK_VALUES(lg::scalar(nth_gradient<3>(density, 1.0)), {8});
}

BOOST_AUTO_TEST_CASE(every_transform_takes_an_active_point) {
  const Numbers x = {2, 0};
  const Numbers hessian = {0, 13, 13, 4};
  const auto slopes = [](const auto& p) { return lg::gradient(quartic, p); };
  CHECK_VALUES(matrix_of(lg::jacobian(slopes, x)), hessian);
  CHECK_VALUES(matrix_of(lg::forward_jacobian(slopes, x)), hessian);
  const auto row = [](const auto& p) { return lg::jacobian(quartic, p)[0]; };
  CHECK_VALUES(matrix_of(lg::jacobian(row, x)), hessian);
  const auto forward_row = [](const auto& p) { return lg::forward_jacobian<2>(quartic, p)[0]; };
  CHECK_VALUES(matrix_of(lg::jacobian(forward_row, x)), hessian);

  // The mixed derivative is 3 x^2 + (1 + x y) e^(x y).
  const auto mixed = [](const auto& p) { return lg::hessian(quartic, p)[0][1]; };
  CHECK_VALUES(lg::tensor(lg::gradient(mixed, x)), {12, 4});
  CHECK_VALUES(matrix_of(lg::hessian(mixed, x)), {6, 2, 2, 12});
  const auto along_itself = [](const auto& p) { return lg::hvp(quartic, p, p)[1]; };
  CHECK_VALUES(lg::tensor(lg::gradient(along_itself, x)), {37, 12});
}

BOOST_AUTO_TEST_CASE(an_optimiser_can_be_differentiated) {
  // The minimum is at (a^2, a b), and what is returned is a^2 + 3 a b.
  const auto outer = [](const auto& p) {
    const auto cost = [&](const auto& z) {
      return square(z[0] - p[0] * p[0]) + 2 * square(z[1] - p[0] * p[1]);
    };
    const auto best = minimised(cost, std::vector<ElementOf<decltype(p)>>{0, 0});
    return best[0] + 3 * best[1];
  };
  CHECK_VALUES(lg::tensor(lg::gradient(outer, Numbers{2, 5})), {19, 6});
  CHECK_VALUES(matrix_of(lg::hessian(outer, Numbers{2, 5})), {2, 3, 3, 0});
}

BOOST_AUTO_TEST_CASE(a_capture_that_the_result_cannot_hold_throws) {
  const auto at_plain_point = [](const auto& x) {
    return lg::gradient([&](const auto& y) { return x * y[0]; }, Numbers{1})[0] * x;
  };
  CHECK_THROWS(TapeError, "an enclosing call", lg::derivative(at_plain_point, 2.0));
  CHECK_THROWS(TapeError, "an enclosing call", nth_gradient<1>(at_plain_point, 2.0));
  CHECK_THROWS(TapeError, "an enclosing call", nth_gradient<2>(at_plain_point, 2.0));

  const auto forwards = [](const auto& x) {
    return lg::forward_jacobian([&](const auto& y) { return x * y[0]; }, std::array{1.0})[0][0] * x;
  };
  CHECK_THROWS(TapeError, "an enclosing call", lg::derivative(forwards, 2.0));
  CHECK_THROWS(TapeError, "an enclosing call", nth_gradient<1>(forwards, 2.0));

  const auto into_doubles = [](const std::vector<Real>& x) {
    Numbers slopes;
    return lg::gradient(quartic, x, slopes) + slopes[0];
  };
  CHECK_THROWS(TapeError, "an enclosing call", lg::gradient(into_doubles, Numbers{1, 2}));
}

BOOST_AUTO_TEST_CASE(complex_numbers_nest_on_the_axes) {
  // At x = 0 the root of x + 2i is 1 + i, and its third derivative is 3/8 of that to the power -5.
  const auto root = [](const auto& x) {
    return sqrt(std::complex<std::remove_cvref_t<decltype(x)>>(x, 2)).real();
  };
  CHECK_VALUES(lg::scalar(lg::derivative(root, 0.0)), {0.25});
  CHECK_VALUES(lg::scalar(nth_derivative<3>(root, 0.0)), {-3.0 / 64});
  const auto power = [](const auto& x) {
    return pow(std::complex<std::remove_cvref_t<decltype(x)>>(4, x), 1.5).imag();
  };
  CHECK_VALUES(lg::scalar(lg::derivative(power, 0.0)), {3});
}

BOOST_AUTO_TEST_SUITE_END()
