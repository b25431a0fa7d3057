#include <array>
#include <stdexcept>

#include "scalar/generic.hpp"

namespace {

using lg::testing::check_gradient;

bool has_part(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(testing_gradient_checker, Fixture)

BOOST_AUTO_TEST_CASE(right_gradients_pass_at_any_scale) {
  for (const double size : {1e-9, 1e-3, 1.0, 1e4, 1e9}) {
    BOOST_TEST_INFO_SCOPE(size);
    LEANGRAD_CHECK_GRADIENT(GENERIC(log(x[0]) * sqrt(x[1]) + 1e6), Numbers{size, 3 * size});
    LEANGRAD_CHECK_GRADIENT(GENERIC(atan(x[0] + 1) + x[1] * x[0]), Numbers{size, 0});
    LEANGRAD_CHECK_GRADIENT(GENERIC(dist::log_prob<dist::Normal>(0, x[1], x[0])),
                            Numbers{size, size});
  }
  const auto slopes = [](const auto& p) {
    return lg::gradient([](const auto& x) { return exp(x[0] * x[1]) / x[1]; }, p);
  };
  const auto result = check_gradient(slopes, std::array{0.5, 2.0});
  BOOST_CHECK(result && result.warning.empty());
}

BOOST_AUTO_TEST_CASE(cancellation_and_a_near_domain_raise_no_alarm) {
  for (int i = 0; i < 40; ++i) {
    const Numbers x = lg::rand(rng, {2}).to_vector();
    LEANGRAD_CHECK_GRADIENT(GENERIC(exp(x[0]) * exp(x[1]) - exp(x[0] + x[1])), x);
    LEANGRAD_CHECK_GRADIENT(GENERIC(100 * erf(x[0]) + 100 * erfc(x[0]) - 100 + x[1]), x);
  }
  const auto guarded = [](const std::vector<Real>& x) {
    if (x[0] < 0) throw std::domain_error("negative");
    return sqrt(x[0]);
  };
  LEANGRAD_CHECK_GRADIENT(guarded, Numbers{0.002});
}

BOOST_AUTO_TEST_CASE(wrong_ones_fail_with_the_element) {
  const auto dropped = [](const auto& x) { return x[0] * x[0] + lg::value_of(x[1]) * x[1]; };
  const auto result = check_gradient(dropped, Numbers{1, 3});
  BOOST_CHECK(!result && has_part(result.failure, "for element 1 is 3, but differences give 6"));

  const auto slightly =
      lg::with_gradient([](double x) { return x * x; }, [](double x) { return 2.0001 * x; });
  const auto f = [&](const auto& x) { return std::vector{x[0], slightly(x[0])}; };
  BOOST_CHECK(has_part(check_gradient(f, Numbers{1}).failure, "of result 1"));
  BOOST_CHECK(check_gradient(f, Numbers{1}, {.tolerance = 1e-3}));

  for (const std::size_t hidden : {0, 400, 999}) {
    const auto large = [=](const std::vector<Real>& x) {
      Real total = 0;
      for (std::size_t i = 0; i < x.size(); ++i)
        total += i == hidden ? lg::detach(x[i]) : sin(x[i]);
      return total;
    };
    BOOST_CHECK(!check_gradient(large, Numbers(1000, 0.5)));
  }
  BOOST_CHECK(has_part(check_gradient(GENERIC(sqrt(x[0])), Numbers{0}).failure, "not finite"));
  BOOST_CHECK(!check_gradient(GENERIC(floor(x[0])), Numbers{1}));
}

BOOST_AUTO_TEST_CASE(a_branch_on_a_tie_is_named) {
  const auto shortcut = [](const std::vector<Real>& x) {
    return x[0] == 0 ? Real(0) : x[0] * x[1];
  };
  const auto lost = check_gradient(shortcut, Numbers{0, 2});
  BOOST_CHECK(!lost && has_part(lost.warning, "an exact tie of active values, 1 time, at 0"));
  BOOST_CHECK(check_gradient(shortcut, Numbers{1, 2}).warning.empty());

  const auto harmless =
      check_gradient(GENERIC(x[0] < x[1] ? x[0] * x[1] : x[1] * x[0]), Numbers{2, 2});
  BOOST_CHECK(harmless && has_part(harmless.warning, "at 2"));
  const auto nested = [](const auto& x) {
    return lg::derivative([](auto y) { return y ? y * y : y; }, x[0]);
  };
  BOOST_CHECK(!check_gradient(nested, Numbers{0}).warning.empty());
  const auto alike = [](const std::vector<Real>& x) {
    return std::max(x[0], +x[0]) * int{Real(1) == 1};
  };
  BOOST_CHECK(check_gradient(alike, Numbers{2}).warning.empty());
}

BOOST_AUTO_TEST_CASE(bad_arguments_throw) {
  CHECK_THROWS(DomainError, "check_gradient: the tolerance",
               check_gradient(GENERIC(x[0]), Numbers{1}, {.tolerance = -1}));
  CHECK_THROWS(DomainError, "the point must be finite",
               check_gradient(GENERIC(x[0]), Numbers{inf}));
}

BOOST_AUTO_TEST_SUITE_END()
