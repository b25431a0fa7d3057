// The references are Boost.Math's and the C library's long double functions. No other test includes
// Boost.Math, which is slow to compile.
#include <algorithm>
#include <numbers>

#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/polygamma.hpp>

#include "ops/pointwise/sweep.hpp"

BOOST_FIXTURE_TEST_SUITE(ops_special_accuracy, Fixture)

namespace {

using std::abs, std::exp, std::log, std::log1p, std::sqrt;

constexpr Exact pi = std::numbers::pi_v<Exact>;
constexpr Exact sqrt2 = std::numbers::sqrt2_v<Exact>;

// Rounding x^2, even to long double, would show in the tails.
Exact exp_of_square(Exact factor, Exact x) {
  if (abs(x) > 200) return 0;
  const Exact head = std::round(x * 1024) / 1024;
  return exp(factor * head * head) * exp(factor * (x - head) * (x + head));
}

Exact density(Exact x) { return exp_of_square(-0.5, x) / sqrt(2 * pi); }

// density(x) / ndtr(x) for x < -10, by its asymptotic series.
Exact far_hazard(Exact x) {
  Exact sum = 1;
  for (int k = 40; k >= 1; --k) sum = 1 - (2 * k - 1) / (x * x) * sum;
  return -x / sum;
}

Exact ndtr(Exact x) { return x < -10 ? density(x) / far_hazard(x) : std::erfc(-x / sqrt2) / 2; }
Exact hazard(Exact x) { return x < -10 ? far_hazard(x) : density(x) / ndtr(x); }

Exact log_ndtr(Exact x) {
  if (x < -10) return -x * x / 2 - log(sqrt(2 * pi) * far_hazard(x));
  return x < 0 ? log(ndtr(x)) : log1p(-ndtr(-x));
}

Exact erfinv(Exact x) {
  if (abs(x) < 1) return boost::math::erf_inv(x);
  return abs(x) == 1 ? x * inf : not_a_number;
}

Exact ndtri(Exact p) {
  return p > 0 && p < 0.5 ? -sqrt2 * boost::math::erfc_inv(2 * p)
                          : (p < 0 ? not_a_number : sqrt2 * erfinv(2 * p - 1));
}

// 1 / density(ndtri(p)), in a form that does not magnify the error in ndtri.
Exact ndtri_slope(Exact p) {
  const Exact mass = std::min(p, 1 - p);
  return mass == 0 ? inf : 1 / hazard(ndtri(mass)) / mass;
}

// With the library's conventions at the poles, where Boost.Math throws.
Exact polygamma(int n, Exact x) {
  const Exact sign = n % 2 == 1 ? 1 : -1;
  if (std::isnan(x) || x == -inf) return not_a_number;
  if (x == inf) return n == 0 ? inf : 0;
  if (abs(x) < 1e-30) return sign * std::tgamma(Exact(n + 1)) / std::pow(x, n + 1);
  if (x < 0 && x == std::floor(x)) return n % 2 == 1 ? inf : not_a_number;
  if (x > 1e30 && n > 0) return sign * std::tgamma(Exact(n)) / std::pow(x, n);
  if (x < -1e6) {  // Boost.Math can lose the sign here, but the reflection formula has period 1.
    const Exact near = x - std::ceil(x);
    return polygamma(n, near) + sign * (polygamma(n, 1 - near) - polygamma(n, 1 - x));
  }
  return boost::math::polygamma(n, x);
}

// Between the poles the even orders cross zero.
Claim polygamma_claim(int n, double ulps) {
  const auto scale = [n](Exact x, Exact /*y*/) -> Exact {
    if (x >= 0) return 0;
    return n == 0 ? 1 + log1p(-x) : polygamma(n, 0.5);
  };
  return {[n](Exact x, Exact /*y*/) { return polygamma(n, x); }, ulps, scale};
}

// polygamma(n, a + b) - polygamma(n, a), with lgamma as n = -1. If that cancels, Taylor's series.
Exact rise(int n, Exact a, Exact b) {
  if (b > a / 16) {
    return n < 0 ? std::lgamma(a + b) - std::lgamma(a) : polygamma(n, a + b) - polygamma(n, a);
  }
  Exact sum = 0;
  Exact weight = 1;
  for (int k = 1; k <= 16; ++k) {
    weight *= b / k;
    const Exact term = weight * polygamma(n + k, a);
    sum += term;
    if (abs(term) <= 1e-20 * abs(sum)) break;
  }
  return sum;
}

Exact lbeta(Exact a, Exact b) {
  if (!(a >= 0 && b >= 0)) return not_a_number;
  const auto [p, q] = std::minmax(a, b);
  if (p == 0 || q == inf) return p == 0 ? inf : -inf;
  return std::lgamma(p) - rise(-1, q, p);
}

Exact lbeta_slope(Exact a, Exact b) { return a > 0 && b > 0 ? -rise(0, a, b) : not_a_number; }

}  // namespace

BOOST_AUTO_TEST_CASE(error_functions) {
  check_accuracy({
      {"erf",
       OF_X(lg::erf(x[0])),
       {EXACT(std::erf(x)), 2.5},
       {{EXACT(2 / sqrt(pi) * exp_of_square(-1, x)), 4}}},
      {"erfc",
       OF_X(lg::erfc(x[0])),
       {EXACT(std::erfc(x)), 2.5},
       {{EXACT(-2 / sqrt(pi) * exp_of_square(-1, x)), 4}}},
      {"erfinv",
       OF_X(lg::erfinv(x[0])),
       {EXACT(erfinv(x)), 5},
       {{EXACT(sqrt(pi) / 2 / exp_of_square(-1, erfinv(x))), 8}}},
  });
}

BOOST_AUTO_TEST_CASE(the_normal_distribution) {
  check_accuracy({
      {"ndtr", OF_X(lg::ndtr(x[0])), {EXACT(ndtr(x)), 6}, {{EXACT(density(x)), 4}}},
      {"log_ndtr", OF_X(lg::log_ndtr(x[0])), {EXACT(log_ndtr(x)), 6}, {{EXACT(hazard(x)), 6}}},
      {"ndtri", OF_X(lg::ndtri(x[0])), {EXACT(ndtri(x)), 6}, {{EXACT(ndtri_slope(x)), 10}}},
      {"gelu",
       OF_X(lg::gelu(x[0])),
       {EXACT(x == -inf ? 0 : x * ndtr(x)), 7},
       {{EXACT(ndtr(x) + x * density(x)), 7, EXACT(x * density(x)),
         EXACT(density(std::min(x, 0.0L)))}}},
  });
}

BOOST_AUTO_TEST_CASE(gamma_functions) {
  const ExactFunction between_poles = EXACT(x < 0 ? 1 + abs(std::lgamma(-x)) : 0);
  check_accuracy({
      {"lgamma",
       OF_X(lg::lgamma(x[0])),
       {EXACT(std::lgamma(x)), 6, between_poles},
       {polygamma_claim(0, 6)}},
      {"digamma", OF_X(lg::digamma(x[0])), polygamma_claim(0, 6), {polygamma_claim(1, 8)}},
      {"polygamma(2)",
       OF_X(lg::polygamma(2, x[0])),
       polygamma_claim(2, 12),
       {polygamma_claim(3, 16)}},
      {"polygamma(9)",
       OF_X(lg::polygamma(9, x[0])),
       polygamma_claim(9, 40),
       {polygamma_claim(10, 44)}},
      {"lbeta",
       OF_X(lg::lbeta(x[0], x[1])),
       {EXACT(lbeta(x, y)), 16, EXACT(4)},
       {{EXACT(lbeta_slope(x, y)), 8, nullptr, EXACT(y / (x + 8) / (x + 8))},
        {EXACT(lbeta_slope(y, x)), 8, nullptr, EXACT(x / (y + 8) / (y + 8))}}},
  });
}

BOOST_AUTO_TEST_SUITE_END()
