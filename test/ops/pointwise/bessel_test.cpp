#include <numbers>

#include "ops/pointwise/sweep.hpp"

namespace {

// e^-x I_n(x) for x >= 0, or its slope, by the power series or by Hankel's, term by term.
Exact scaled_bessel(int n, Exact x, bool is_slope) {
  if (!(x < 30)) {
    Exact sum = 0;
    Exact term = 1 / std::sqrt(2 * std::numbers::pi_v<Exact> * x);
    for (int k = 0; k < 40; ++k) {
      sum += is_slope ? -(k + 0.5L) * term / x : term;
      term *= ((2 * k + 1) * (2 * k + 1) - 4 * n * n) / (8 * (k + 1) * x);
    }
    return sum;
  }
  Exact sum = 0;
  Exact term = n == 0 ? 1 : x / 2;
  for (int k = 0; k < 70; ++k) {
    sum += is_slope ? term * (2 * k + n - x) / x : term;
    term *= x * x / (4 * (k + 1) * (k + 1 + n));
  }
  return sum * std::exp(-x);
}

// From mpmath at 120 digits. Row k holds the derivatives of order k.
void check_against_mpmath(const std::function<Tensor(const Tensor&)>& f,
                          const std::vector<std::vector<double>>& rows) {
  const Tensor x = lg::tensor({1e-9, 0.7, 1.9, -2.5, 7.5, -19.0, 300.0, 1e9});
  for (int order = 0; order < std::ssize(rows); ++order) {
    const auto g = order == 0 ? f : derivative(f, order);
    CHECK_VALUES(g(x), rows[order], 2e-14);
    CHECK_VALUES(g(x.to(lg::f32)), rows[order], 2e-6);
  }
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(ops_bessel, Fixture)

BOOST_AUTO_TEST_CASE(rules) {
  check_rows({
      {"i0e", OF_X(lg::i0e(x[0])), 64, {{0.1, 12}}},
      {"i0e below zero", OF_X(lg::i0e(x[0])), 64, {{-12, -0.1}}},
      {"i1e", OF_X(lg::i1e(x[0])), 64, {{0.1, 12}}},
      {"i1e below zero", OF_X(lg::i1e(x[0])), 64, {{-12, -0.1}}},
  });
}

BOOST_AUTO_TEST_CASE(three_derivatives_keep_their_digits) {
  check_against_mpmath(
      OF_ONE(lg::i0e(x)),
      {{0.999999999, 0.5593055265070683, 0.31824316288914156, 0.27004644161220276,
        0.14831583007739552, 0.09214465721171876, 0.02304255841508546, 1.2615662611677758e-05},
       {-0.9999999985, -0.374635543744321, -0.10163125171437107, 0.06346179208093619,
        -0.0102746185288413, 0.002458600390103796, -3.843637481651089e-05, -6.307831307415837e-15},
       {1.4999999975, 0.485456826399003, 0.08925623438938922, 0.04428972434936575,
        0.00214374218454204, 0.000196882000122594, 1.9234283212528122e-07, 9.461746963489192e-24},
       {-2.499999995625, -0.7523522550337816, -0.11199600227123382, 0.047857077681100674,
        -0.0007493015400921047, 2.6288359715388017e-05, -1.604201632955416e-09,
        -2.3654367414636573e-32}});
  check_against_mpmath(
      OF_ONE(lg::i1e(x)),
      {{4.999999995000001e-10, 0.18466998276274732, 0.21661191117477052, -0.20658464953126657,
        0.1380412115485542, -0.08968605682161496, 0.02300412204026895, 1.2615662605369927e-05},
       {0.49999999900000003, 0.11082128265468197, -0.012375017324981846, -0.019172067731570437,
        -0.00813087634429926, -0.002261718389981202, -3.824403198438561e-05,
        -6.3078312979540896e-15},
       {-0.999999998125, -0.26689542863477855, -0.022739767881844605, 0.0035673533317349257,
        0.0013944406444499357, -0.000170593640407206, 1.907386304923258e-07, 9.461746939834825e-24},
       {1.8749999965, 0.5091703023285383, 0.053946967990578756, 0.016706122199689987,
        -0.0003801393002324137, -2.1371899309180722e-05, -1.5854702194697171e-09,
        -2.3654367331846286e-32}});
}

// At zero these are the derivatives of I0 and I1, as in PyTorch.
BOOST_AUTO_TEST_CASE(the_kink_and_the_ends) {
  const Tensor x = lg::tensor({0.0, -0.0, inf, -inf, not_a_number});
  const auto check = [&](const Tensor& y, double at_zero) {
    CHECK_VALUES(y, {at_zero, at_zero, 0, 0, not_a_number}, 0);
  };
  check(lg::i0e(x), 1);
  check(derivative(OF_ONE(lg::i0e(x)))(x), 0);
  check(derivative(OF_ONE(lg::i0e(x)), 2)(x), 0.5);
  check(lg::i1e(x), 0);
  check(derivative(OF_ONE(lg::i1e(x)))(x), 0.5);
  check(derivative(OF_ONE(lg::i1e(x)), 2)(x), 0);
  BOOST_CHECK(std::signbit(lg::i1e(-0.0)));
}

BOOST_AUTO_TEST_CASE(numbers_expressions_and_reals) {
  constexpr double i0 = 0.5593055265070683;
  constexpr double i1 = 0.18466998276274732;
  BOOST_CHECK_CLOSE_FRACTION(lg::i0e(0.7), i0, 1e-15);
  const auto ratio = lg::fuse([](auto x) { return lg::i1e(x) / lg::i0e(x); });
  CHECK_VALUES(ratio(lg::tensor({0.7, -0.7})), {i1 / i0, -i1 / i0});

  const auto f = [](const auto& x) { return i0e(x[0]) + i1e(x[1]); };
  const std::vector<double> at = {0.7, 7.5};
  CHECK_VALUES(lg::tensor(lg::gradient(f, at)), {i1 - i0, -0.00813087634429926});
  CHECK_VALUES(lg::tensor(lg::hvp(f, at, std::vector{1.0, 1.0})),
               {0.485456826399003, 0.0013944406444499357});
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(ops_bessel_accuracy, Fixture)

BOOST_AUTO_TEST_CASE(values_and_slopes) {
  check_accuracy({
      {"i0e",
       OF_X(lg::i0e(x[0])),
       {EXACT(scaled_bessel(0, std::abs(x), false)), 4},
       {{EXACT((x < 0 ? -1 : 1) * scaled_bessel(0, std::abs(x), true)), 10}}},
      {"i1e",
       OF_X(lg::i1e(x[0])),
       {EXACT((x < 0 ? -1 : 1) * scaled_bessel(1, std::abs(x), false)), 4},
       {{EXACT(scaled_bessel(1, std::abs(x), true)), 10,
         EXACT(scaled_bessel(1, std::abs(x), false) / x)}}},
  });
}

BOOST_AUTO_TEST_SUITE_END()
