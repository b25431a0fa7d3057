#include <algorithm>
#include <numbers>
#include <random>
#include <sstream>

#include "scalar/generic.hpp"

// A user's own templates, whose names the library has too.
namespace legacy {

template <class T>
auto square(T x) {
  return x * x;
}

template <class T>
T sigmoid(const T& x) {
  return 3 * x;
}

template <class T>
T sum(const std::vector<T>& x) {
  using std::exp, std::max, std::pow;
  T total = 0;
  for (const T& each : x) total += max(T(1), exp(each)) + pow(each, 3) + sigmoid(each);
  return total;
}

}  // namespace legacy

namespace {

void check_derivatives(const Generic& f, const Numbers& x, double value, const Numbers& gradient,
                       const Numbers& hessian) {
  Numbers slopes;
  CHECK_VALUES(lg::scalar(lg::gradient(f, x, slopes)), {value});
  CHECK_VALUES(lg::tensor(slopes), gradient);
  std::vector<Numbers> curvature;
  CHECK_VALUES(lg::scalar(lg::hessian(f, x, slopes, curvature)), {value});
  CHECK_VALUES(lg::tensor(slopes), gradient);
  CHECK_VALUES(matrix_of(curvature), hessian);
}

// The values must be the standard library's, and each derivative the difference of the one before.
void check_against_differences(const Generic& f, const Numbers& x) {
  Numbers gradient;
  CHECK_VALUES(lg::scalar(lg::gradient(f, x, gradient)), {f(x)}, 1e-15);
  const std::vector<Numbers> hessian = lg::hessian(f, x);
  for (std::size_t i = 0; i < x.size(); ++i) {
    constexpr double step = 1e-5;
    Numbers above = x;
    Numbers below = x;
    above[i] += step;
    below[i] -= step;
    const auto check = [](double slope, double rise) {
      BOOST_CHECK_SMALL(slope - rise / (2 * step), 1e-7 * (1 + std::abs(slope)));
    };
    check(gradient[i], f(above) - f(below));
    for (std::size_t j = 0; j < x.size(); ++j) {
      check(hessian[i][j], lg::gradient(f, above)[j] - lg::gradient(f, below)[j]);
    }
  }
}

struct Twin {
  const char* name;
  Generic scalar;
  Tensor (*tensor)(const Tensor& x);
};

#define TWIN(...)                                                                   \
  Twin {                                                                            \
#__VA_ARGS__, GENERIC(__VA_ARGS__), [](const Tensor& x) { return __VA_ARGS__; } \
  }

// Zeros and infinities must agree wherever the function is defined.
void check_twin(const Twin& twin, const Numbers& x) {
  BOOST_TEST_INFO_SCOPE(twin.name << " at " << x[0] << ", " << x[1]);
  const Tensor point = lg::tensor(x);
  const auto [value, gradients] = lg::value_and_grad(twin.tensor)(point);
  Numbers gradient;
  CHECK_VALUES(lg::scalar(lg::gradient(twin.scalar, x, gradient)), {value.item()});
  if (std::isnan(value.item())) return;
  CHECK_VALUES(lg::tensor(gradient), gradients[0].to_vector());

  const Tensor hessian = lg::hessian(twin.tensor)(point);
  if (!std::isfinite(value.item() + lg::sum(gradients[0]).item() + lg::sum(hessian).item())) return;
  CHECK_AGREES(matrix_of(lg::hessian(twin.scalar, x)), (hessian + lg::transpose(hessian)) / 2);
}

// Each step combines two earlier values, so the sweep meets every kind of sharing.
template <class X>
auto random_expression(const X& x, unsigned seed) {
  std::mt19937 random(seed);
  std::vector values{x[0], x[1], x[2]};
  for (int step = 0; step < 40; ++step) {
    const auto a = values[values.size() - 1 - random() % 3];
    const auto b = values[random() % values.size()];
    const std::array choices{a + b,         b - a,        lg::sin(a * b),
                             0.5 * a - 1.0, -lg::tanh(b), a / (2 + b * b)};
    values.push_back(choices[random() % choices.size()]);
  }
  return values.back() + values[values.size() - 2];
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(scalar_real, Fixture)

BOOST_AUTO_TEST_CASE(arithmetic_has_its_closed_forms) {
  check_derivatives(GENERIC(x[0] * x[1] - x[0] / x[1]), {3, 2}, 4.5, {1.5, 3.75},
                    {0, 1.25, 1.25, -0.75});
  check_derivatives(GENERIC(2 / x[0] + (1.5F - x[0]) * 4U + x[0] / 2L - (-x[0])), {2}, 2, {-3},
                    {0.5});
  const Generic in_place = [](const auto& x) {
    auto y = x[0];
    y *= y;
    y += 1;
    y /= x[0];
    y -= +x[0];
    ++y;
    return y--;
  };
  check_derivatives(in_place, {2}, 1.5, {-0.25}, {0.25});
}

BOOST_AUTO_TEST_CASE(a_deduced_return_type_refers_to_no_temporary) {
  const Generic fourth_power = [](const auto& x) {
    using legacy::square;
    const auto y = square(square(x[0]));
    [[maybe_unused]] const auto later = square(x[0] + 1);
    return y + 0;
  };
  check_derivatives(fourth_power, {1.5}, 5.0625, {13.5}, {27});
}

BOOST_AUTO_TEST_CASE(users_templates_come_before_the_librarys) {
  const double e = std::numbers::e;
  check_derivatives(GENERIC(legacy::sum(x)), {1, -2}, e - 9, {e + 6, 15}, {e + 6, 0, 0, -12});
}

BOOST_AUTO_TEST_CASE(cmath_has_the_standard_values) {
  using namespace std;
  for (const Generic& f : {
           GENERIC(sqrt(x[1]) + cbrt(x[0]) + pow(x[1], x[0]) + pow(x[0], 2) + pow(2, x[0])),
           GENERIC(exp(x[0]) + exp2(x[0]) + expm1(x[1]) + log(x[1]) + log1p(x[0]) + log10(x[1])),
           GENERIC(sin(x[0]) * cos(x[1]) + tan(x[0]) + atan2(x[0], x[1]) + acos(x[0]) + 4),
           GENERIC(sinh(x[0]) + cosh(x[0]) + tanh(x[1]) + acosh(x[1]) + erfc(x[0]) + lgamma(x[1])),
           GENERIC(tgamma(x[0]) * tgamma(x[1])),
           GENERIC(fabs(x[0]) * fmax(x[0], x[1]) + fmin(x[0], not_a_number) * fdim(x[1], 1)),
           GENERIC(fmod(7 * x[0], x[1]) * remainder(x[1], x[0]) + copysign(x[1], x[0])),
           GENERIC(fma(x[0], x[1], x[1]) * hypot(x[0], x[1]) + hypot(x[0], 0.5, x[1])),
           GENERIC(ldexp(x[0], 3) * lerp(x[0], x[1], x[0]) + nextafter(x[1], 9)),
           GENERIC(x[0] * floor(x[1]) + ceil(x[0]) + trunc(x[1]) + round(x[0] * 0 + 2.5)),
           Generic([](const auto& x) {
             int exponent = 0;
             ElementOf<decltype(x)> whole = 0;
             int quotient = 0;
             const auto product = frexp(x[1], &exponent) * modf(x[1], &whole) *
                                  remquo(scalbln(x[1], 2), nexttoward(x[0], 1), &quotient);
             return product + exponent + whole + lround(x[1]) + signbit(x[0]) + isnormal(x[0]);
           }),
       }) {
    check_against_differences(f, {-0.3, 2.2});
  }
}

BOOST_AUTO_TEST_CASE(special_points_follow_the_tensors) {
  const Numbers points = {0, 1, -1, 0.5, 2, -2.5, inf, -inf};
  for (const Twin& twin : {
           TWIN(lg::sqrt(x[0]) + 3 * lg::abs(x[1])),
           TWIN(lg::log(x[0]) * 2 + lg::exp(x[1])),
           TWIN(lg::log1p(x[0]) + lg::square(x[1])),
           TWIN(lg::sin(x[0]) + lg::cos(x[1])),
           TWIN(lg::expm1(x[0]) + lg::log2(x[1])),
           TWIN(lg::log10(x[0]) + lg::tan(x[1])),
           TWIN(lg::asin(x[0]) + 2 * lg::acos(x[1])),
           TWIN(lg::atan(x[0]) + lg::sinh(x[1])),
           TWIN(lg::cosh(x[0]) + lg::tanh(x[1])),
           TWIN(lg::asinh(x[0]) + lg::acosh(x[1])),
           TWIN(lg::atanh(x[0]) + lg::erf(x[1])),
           TWIN(lg::erfc(x[0]) + lg::tanh(8 * x[1])),
           TWIN(x[0] / x[1]),
           TWIN(lg::pow(x[0], x[1])),
           TWIN(lg::mul0(x[0], x[1])),
           TWIN(lg::square(lg::sqrt(x[0])) + lg::round(x[1])),
           TWIN(lg::where(x[0] > 0, lg::sqrt(x[0]), 3 * x[0])),
           TWIN(lg::maximum(x[0], x[1]) + 2 * lg::minimum(x[0], 1)),
           TWIN(lg::clamp(x[0], x[1], 1) + lg::relu(x[1])),
           TWIN(lg::hypot(x[0], x[1])),
           TWIN(lg::atan2(x[0], x[1])),
           TWIN(lg::logaddexp(x[0], x[1])),
           TWIN(lg::xlogy(x[0], x[1])),
           TWIN(lg::softplus(x[0]) + lg::sigmoid(x[1])),
           TWIN(lg::log_ndtr(x[0]) + lg::polygamma(1, x[1])),
           TWIN(lg::lbeta(x[0], x[1])),
           TWIN(lg::gelu(x[0]) - lg::detach(x[1])),
       }) {
    for (const double a : points) {
      for (const double b : points) check_twin(twin, {a, b});
    }
  }
}

BOOST_AUTO_TEST_CASE(a_fused_function_takes_reals) {
  const auto gap = lg::fuse([](auto a, auto b) { return lg::softplus(a - b) * a; });
  const auto f = [&](const std::vector<Real>& x) { return gap(x[0], 3); };
  CHECK_VALUES(lg::tensor(lg::gradient(f, Numbers{3})), {1.5 + std::numbers::ln2});
}

BOOST_AUTO_TEST_CASE(special_functions_keep_their_tails) {
  Numbers gradient;
  CHECK_VALUES(lg::scalar(lg::gradient(GENERIC(lg::log_ndtr(x[0])), Numbers{-45}, gradient)),
               {-1017.2260942419524});
  CHECK_VALUES(lg::tensor(gradient), {45.022200328343595});
  CHECK_VALUES(lg::tensor(lg::gradient(GENERIC(tanh(x[0]) + erfc(x[1])), Numbers{20, 26.1})),
               {1.6993417021166356e-17, -1.6095743479277809e-296}, 1e-15);
  BOOST_CHECK_CLOSE(digamma(Real(1)).value(), -std::numbers::egamma, 1e-12);
}

BOOST_AUTO_TEST_CASE(a_zero_cotangent_contributes_zero) {
  check_derivatives(GENERIC(sqrt(x[0] * x[0] + x[1] * x[1]) * 0 + x[0]), {0, 0}, 0, {1, 0},
                    {0, 0, 0, 0});
  const Generic cancelled = [](const auto& x) {
    const auto root = sqrt(x[0]);
    const auto same = root;
    return root - same + x[0];
  };
  CHECK_VALUES(lg::tensor(lg::gradient(cancelled, Numbers{0})), {1});
  check_derivatives(GENERIC(x[0] * x[0] * x[1]), {0, 0}, 0, {0, 0}, {0, 0, 0, 0});
  check_derivatives(GENERIC(pow(x[0] - x[1], 2)), {1, 1}, 0, {0, 0}, {2, -2, -2, 2});
}

BOOST_AUTO_TEST_CASE(random_expressions_agree_with_the_tensors) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    const auto f = [seed](const auto& x) { return random_expression(x, seed); };
    const Tensor x = lg::randn(rng, {3});
    CHECK_AGREES(lg::tensor(lg::gradient(f, x.to_vector())), lg::grad(f)(x), 1e-10);
    CHECK_AGREES(matrix_of(lg::hessian(f, x.to_vector())), lg::hessian(f)(x), 1e-10);
  }
}

BOOST_AUTO_TEST_CASE(it_compares_converts_and_prints_as_a_double) {
  const Real two = 2;
  BOOST_CHECK(two == 2 && 1 < two && two <= 2.0F && two != Dual(3) && !(two > Real{2}));
  BOOST_CHECK(!(Real(not_a_number) >= 0) && !(Real(not_a_number) < 0) && isnan(two * not_a_number));
  BOOST_CHECK(static_cast<int>(Real(2.7)) == 2 && lg::value_of(two) == 2 && lg::gt(two, 1));
  static_assert(!std::is_convertible_v<Real, double> && std::is_trivially_copyable_v<Real>);
  static_assert(std::numeric_limits<Real>::epsilon() == std::numeric_limits<double>::epsilon());
  static_assert(std::numeric_limits<Dual>::lowest() == std::numeric_limits<double>::lowest());
  static_assert(std::numeric_limits<Real>::is_specialized &&
                std::numeric_limits<Real>::digits == 53);

  std::stringstream text;
  text.precision(3);
  text << two / 3 << ' ' << Dual(-1.5);
  BOOST_CHECK_EQUAL(text.str(), "0.667 -1.5");
  Real read;
  BOOST_CHECK(text >> read && read == 0.667);
  CHECK_THROWS(TypeError, "logical_not: the operands must be boolean", lg::logical_not(two));
}

BOOST_AUTO_TEST_SUITE_END()
