// The values must be those of std::complex<double>, and each derivative the difference of the one
// before. On a branch cut the differences run along it, which keeps to one side.
#include <complex>

// It comes before the library, so its qualified call sees none of the library's overloads.
template <class T>
std::complex<T> earlier_root(const std::complex<T>& z) {
  return std::sqrt(z);
}

#include <sstream>

#include "scalar/generic.hpp"

namespace {

using Plain = std::complex<double>;

/// A complex function of each number type.
struct ComplexFunction {
  template <class F>
  ComplexFunction(const char* text, F /*stateless*/)
      : name(text), plain(call<F, double>), first(call<F, Real>), second(call<F, Dual>) {}

  template <class F, class T>
  static std::complex<T> call(const std::complex<T>& z) {
    return F()(z);
  }

  const char* name;
  Plain (*plain)(const Plain&);
  std::complex<Real> (*first)(const std::complex<Real>&);
  std::complex<Dual> (*second)(const std::complex<Dual>&);
};

#define OF_Z(...) ComplexFunction(#__VA_ARGS__, [](const auto& z) { return __VA_ARGS__; })

/// The derivative of the first or second order along the real axis, or else the imaginary one.
Plain derivative_of(const ComplexFunction& f, Plain z, int order, int axis) {
  const auto part = [&](bool imag) {
    const Numbers x = {z.real(), z.imag()};
    const auto of = [imag](auto g) {
      return [=](const auto& v) { return imag ? g({v[0], v[1]}).imag() : g({v[0], v[1]}).real(); };
    };
    return order == 1 ? lg::gradient(of(f.first), x)[axis]
                      : lg::hessian(of(f.second), x)[axis][axis];
  };
  return {part(false), part(true)};
}

void check_near(Plain actual, Plain expected, double tolerance) {
  BOOST_CHECK_MESSAGE(std::abs(actual - expected) <= tolerance * (1 + std::abs(expected)),
                      actual << " is not " << expected);
}

void check_along(const ComplexFunction& f, Plain z, int axis) {
  BOOST_TEST_INFO_SCOPE(f.name << " at " << z << " along " << axis);
  constexpr double step = 1e-5;
  const auto moved = [&](double by) {
    return axis == 0 ? Plain(z.real() + by, z.imag()) : Plain(z.real(), z.imag() + by);
  };
  check_near(lg::detail::plain_value(f.first(z)), f.plain(z), 1e-14);
  check_near(lg::detail::plain_value(f.second(z)), f.plain(z), 1e-14);
  check_near(derivative_of(f, z, 1, axis),
             (f.plain(moved(step)) - f.plain(moved(-step))) / (2 * step), 1e-7);
  const Plain rise =
      derivative_of(f, moved(step), 1, axis) - derivative_of(f, moved(-step), 1, axis);
  check_near(derivative_of(f, z, 2, axis), rise / (2 * step), 1e-7);
}

void check_on_and_off_the_axes(const ComplexFunction& f) {
  for (const double t : {-2.5, -0.5, 0.5, 2.5}) {
    for (const double other : {0.0, -0.0, 0.75}) {
      check_along(f, {t, other}, 0);
      check_along(f, {other, t}, 1);
    }
  }
  for (const int axis : {0, 1}) check_along(f, {1.5, -0.25}, axis);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(scalar_complex, Fixture)

BOOST_AUTO_TEST_CASE(slopes_survive_on_the_axes) {
  check_near(derivative_of(OF_Z(std::pow(z, 1.5)), 4, 1, 1), {0, 3}, 1e-15);
  check_near(derivative_of(OF_Z(pow(z, ElementOf<decltype(z)>(1.5))), 4, 1, 1), {0, 3}, 1e-15);
  check_near(derivative_of(OF_Z(earlier_root(z)), {0, 2}, 1, 0), {0.25, -0.25}, 1e-15);
}

BOOST_AUTO_TEST_CASE(functions_are_right_across_the_axes_and_at_zero) {
  for (const ComplexFunction& f :
       {OF_Z(std::exp(z)), OF_Z(std::sin(z)), OF_Z(std::cos(z)), OF_Z(std::tan(z)),
        OF_Z(std::sinh(z)), OF_Z(std::cosh(z)), OF_Z(std::tanh(z)), OF_Z(std::asin(z)),
        OF_Z(std::acos(z)), OF_Z(std::atan(z)), OF_Z(std::asinh(z)), OF_Z(std::atanh(z)),
        OF_Z(std::pow(z, 2)), OF_Z(std::pow(2.0, z)), OF_Z(std::norm(z)), OF_Z(std::proj(z)),
        OF_Z(std::conj(z) * z / (z + 3.0)), OF_Z(std::polar(2.0, z.imag()) * z.real())}) {
    check_on_and_off_the_axes(f);
    for (const Plain z : {Plain(0), Plain(0.5), Plain(0, 0.5)}) {
      for (const int axis : {0, 1}) check_along(f, z, axis);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_branch_cut_has_the_side_of_its_zero) {
  for (const ComplexFunction& f :
       {OF_Z(std::sqrt(z)), OF_Z(std::log(z)), OF_Z(std::log10(z)), OF_Z(std::acosh(z)),
        OF_Z(std::abs(z)), OF_Z(std::arg(z)), OF_Z(std::pow(z, -1.5)), OF_Z(std::pow(z, -3)),
        OF_Z(std::pow(z, z)), OF_Z(std::pow(z, Plain(1, 2))), OF_Z(std::pow(z, z.real()))}) {
    check_on_and_off_the_axes(f);
    for (const int axis : {0, 1}) check_along(f, 2, axis);
  }
}

BOOST_AUTO_TEST_CASE(powers_of_zero_follow_those_of_real_numbers) {
  BOOST_CHECK(pow(std::complex<Real>(), 0.0) == 1);
  BOOST_CHECK_EQUAL(derivative_of(OF_Z(pow(z, 0.0)), 0, 1, 0), 0.0);
  BOOST_CHECK_EQUAL(derivative_of(OF_Z(pow(z, Plain(1))), 0, 1, 1), Plain(0, 1));
  BOOST_CHECK_EQUAL(derivative_of(OF_Z(pow(z, 1.0)), 0, 2, 0), 0.0);
  BOOST_CHECK_EQUAL(derivative_of(OF_Z(pow(z, 1.5)), 0, 1, 0), 0.0);
  BOOST_CHECK_EQUAL(derivative_of(OF_Z(pow(z, 2.0)), 0, 2, 1), -2.0);
  BOOST_CHECK_EQUAL(derivative_of(OF_Z(pow(0.0, z)), 2, 1, 0), 0.0);
  BOOST_CHECK_EQUAL(derivative_of(OF_Z(sqrt(z)), 0, 1, 0).real(), inf);
}

BOOST_AUTO_TEST_CASE(large_and_small_numbers_stay_in_range) {
  check_near(derivative_of(OF_Z(z / Plain(0, 1e200) * 1e200), 1, 1, 0), {0, -1}, 1e-15);
  check_near(derivative_of(OF_Z(log(z)), {0, 1e-200}, 1, 1) * 1e-200, 1, 1e-15);
  check_near(derivative_of(OF_Z(tanh(z)), 800, 1, 0), 0, 0);
  check_near(derivative_of(OF_Z(asinh(z)), -1e10, 1, 0) * 1e10, 1, 1e-15);
}

BOOST_AUTO_TEST_CASE(it_mixes_with_numbers_and_plain_complex_numbers) {
  const auto mixed = [](const auto& z) {
    using std::conj, std::norm, std::real;
    const Plain c(1, 2);
    std::remove_cvref_t<decltype(z)> total = 1;
    total += (2.0 * z + c) / (c - z * 0.5) - 3.0 / z + z.real() * c + c / (z.imag() - 4);
    total *= c;
    total /= 2;
    return total - pow(c, z.real()) + pow(c, z) + conj(z.imag()) + norm(z.real()) + real(z.imag());
  };
  check_on_and_off_the_axes({"mixed", mixed});

  const std::complex<Real> z(1, 2);
  BOOST_CHECK(2 * z - 1 == Plain(1, 4) && 1 != z && z / 2U + 0.5F == std::complex<Dual>(1, 1));
  std::stringstream text;
  std::complex<Dual> read;
  BOOST_CHECK(text << z && text >> read && read == z);
}

BOOST_AUTO_TEST_SUITE_END()
