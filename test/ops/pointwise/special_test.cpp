// Long numbers come from mpmath at 120 digits.
#include <numbers>

#include "ops/pointwise/sweep.hpp"

BOOST_FIXTURE_TEST_SUITE(ops_special, Fixture)

constexpr Range positive{0.5, 12};

BOOST_AUTO_TEST_CASE(rules) {
  check_rows({
      {"erf", OF_X(lg::erf(x[0])), 64},
      {"erfc", OF_X(lg::erfc(x[0])), 64},
      {"erfinv", OF_X(lg::erfinv(x[0])), 64, {{-0.9, 0.9}}},
      {"ndtr", OF_X(lg::ndtr(x[0])), 64},
      {"log_ndtr", OF_X(lg::log_ndtr(x[0])), 64, {{-12, 4}}},
      {"ndtri", OF_X(lg::ndtri(x[0])), 64, {{0.1, 0.9}}},
      {"gelu", OF_X(lg::gelu(x[0])), 64},
      {"lgamma", OF_X(lg::lgamma(x[0])), 64, {positive}},
      {"lgamma between poles", OF_X(lg::lgamma(x[0])), 64, {{-2.8, -2.2}}},
      {"digamma", OF_X(lg::digamma(x[0])), 64, {positive}},
      {"polygamma", OF_X(lg::polygamma(2, x[0])), 64, {positive}},
      {"lbeta", OF_X(lg::lbeta(x[0], x[1])), 128, {positive, positive}},
  });
}

BOOST_AUTO_TEST_CASE(log_ndtr_keeps_both_tails) {
  const auto f = OF_ONE(lg::log_ndtr(x));
  const Tensor z = lg::tensor({-inf, -45.0, 9.0, inf});
  CHECK_VALUES(f(z), {-inf, -1017.2260942419524, -1.1285884059538406e-19, 0});
  CHECK_VALUES(derivative(f)(z), {inf, 45.022200328343595, 1.0279773571668915e-18, 0});

  const Tensor x = lg::tensor({-inf, -1e8, -45.0, -6.5, -5.5, 9.0, inf});
  const std::vector<double> curvature = {-1,
                                         -0.9999999999999999,
                                         -0.99950763004034855,
                                         -0.97915653874676089,
                                         -0.97213822214555377,
                                         -9.2517962145020233e-18,
                                         0};
  CHECK_VALUES(derivative(f, 2)(x), curvature);
  CHECK_VALUES(derivative(f, 2)(x.to(lg::f32)), curvature, 2e-5);
  CHECK_VALUES(derivative(f, 3)(lg::tensor({-inf, -1e8, -45.0, -6.5, 9.0, inf})),
               {0, 1.9999999999999976e-24, 2.18186097385369e-5, 0.0056783226153897354,
                8.2238188573351318e-17, 0});
}

BOOST_AUTO_TEST_CASE(a_saturated_normal_cdf_has_no_gradient) {
  const auto log_cdf = lg::fuse([](auto y, auto sigma) { return lg::log_ndtr(y / sigma); });
  const auto f = [&](const Tensors& x) { return log_cdf(x[0], x[1]); };
  for (const Tensor& partial : partials(f, {lg::scalar(inf), lg::scalar(2.0)})) {
    CHECK_VALUES(partial, {0});
  }
}

BOOST_AUTO_TEST_CASE(derivatives_reach_their_limits) {
  const Tensor ends = lg::tensor({-inf, inf});
  CHECK_VALUES(derivative(OF_ONE(lg::gelu(x)))(ends), {0, 1});
  for (const int order : {2, 3}) {
    CHECK_VALUES(derivative(OF_ONE(lg::gelu(x)), order)(ends), {0, 0});
    CHECK_VALUES(derivative(OF_ONE(lg::erf(x)), order)(ends), {0, 0});
    CHECK_VALUES(derivative(OF_ONE(lg::ndtr(x)), order)(ends), {0, 0});
  }
  CHECK_VALUES(derivative(OF_ONE(lg::gelu(x)), 2)(lg::tensor({-30.0, 0.0, 30.0})),
               {-1.3233342291209357e-193, 0.79788456080286536, -1.3233342291209357e-193});
  CHECK_VALUES(derivative(OF_ONE(lg::ndtri(x)), 2)(lg::tensor({0.0, 0.5, 1.0})), {-inf, 0, inf});
  CHECK_VALUES(derivative(OF_ONE(lg::erfinv(x)), 2)(lg::tensor({-1.0, 0.0, 1.0})), {-inf, 0, inf});
  CHECK_VALUES(derivative(OF_ONE(lg::lbeta(x, 2)))(lg::tensor({0.0, inf})), {-inf, 0});
  CHECK_VALUES(derivative(OF_ONE(lg::lbeta(x, inf)))(lg::scalar(2.0)), {-inf});
}

BOOST_AUTO_TEST_CASE(lbeta_keeps_its_digits_when_one_argument_dominates) {
  const auto f = OF_ONE(lg::lbeta(x[0], x[1]));
  const Tensor large = lg::tensor({1e15, 7.0});
  CHECK_VALUES(f(large), {-235.19218355236472});
  CHECK_VALUES(lg::grad(f)(large), {-6.999999999999979e-15, -32.665992059812225});
  CHECK_VALUES(lg::hessian(f)(large), {6.999999999999958e-30, -9.999999999999935e-16,
                                       -9.999999999999935e-16, 0.15354517795933655});
  CHECK_VALUES(
      lg::hessian(f)(lg::tensor({0.5, 1e-9})),
      {1.6828796595529776e-8, -4.9348021837158827, -4.9348021837158827, 9.9999999999999987e+17});
}

BOOST_AUTO_TEST_CASE(polygamma_takes_every_order_in_its_range) {
  const Tensor x = lg::tensor({30.0, 37.5, 60.0});
  CHECK_VALUES(lg::polygamma(0, x), lg::digamma(x).to_vector(), 0);
  CHECK_VALUES(derivative(OF_ONE(lg::lgamma(x)), 5)(x), lg::polygamma(4, x).to_vector(), 0);
  const std::vector<double> highest = {-626546063.66861324, -0.10582264294817448,
                                       -2.9377271655593162e-22};
  CHECK_VALUES(lg::polygamma(100, x), highest);
  CHECK_VALUES(lg::polygamma(100, x.to(lg::f32)), highest, 1e-5);
  BOOST_CHECK_CLOSE_FRACTION(lg::polygamma(1, 1), std::numbers::pi * std::numbers::pi / 6, 1e-15);
  CHECK_THROWS(DomainError, "polygamma: n must be from 0 to 100, got -1", lg::polygamma(-1, x));
  CHECK_THROWS(DomainError, "polygamma: n must be from 0 to 100, got 101", lg::polygamma(101, x));
}

// The kernels skip a branch when no lane of a vector takes it.
BOOST_AUTO_TEST_CASE(a_result_does_not_depend_on_its_neighbours) {
  const Tensor mixed = lg::tensor({-3.5, 1e-200, 0.3, not_a_number, 1e-5, 2.0, 7.9, 800.0, 1.0});
  const auto all = lg::fuse([](auto x) {
    return std::array{lg::lgamma(x), lg::digamma(x), lg::polygamma(1, x), lg::ndtri(x),
                      lg::pow(1.7, x)};
  });
  const auto together = all(mixed);
  for (std::int64_t i = 0; i < mixed.numel(); ++i) {
    const auto alone = all(mixed[i]);
    for (std::size_t k = 0; k < alone.size(); ++k) {
      CHECK_VALUES(together.at(k)[i], alone.at(k).to_vector(), 0);
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
