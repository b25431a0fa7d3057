// The references are the C library's long double functions.
#include "ops/pointwise/sweep.hpp"

BOOST_FIXTURE_TEST_SUITE(ops_elementary_accuracy, Fixture)

namespace {

using std::abs, std::exp, std::expm1, std::log, std::log1p, std::sqrt, std::hypot;

Exact sigmoid(Exact x) { return 1 / (1 + exp(-x)); }
Exact softplus(Exact x) { return x > 0 ? x + log1p(exp(-x)) : log1p(exp(x)); }
Exact logit(Exact p) { return p < 0.25 ? log(p / (1 - p)) : 2 * std::atanh(2 * p - 1); }
Exact logaddexp(Exact x, Exact y) { return x < y ? y + softplus(x - y) : x + softplus(y - x); }

}  // namespace

BOOST_AUTO_TEST_CASE(powers) {
  check_accuracy({
      {"sqrt", OF_X(lg::sqrt(x[0])), {EXACT(sqrt(x)), 0.5}, {{EXACT(0.5 / sqrt(x)), 1.5}}},
      {"square", OF_X(lg::square(x[0])), {EXACT(x * x), 0.5}, {{EXACT(2 * x), 0}}},
      {"reciprocal", OF_X(lg::reciprocal(x[0])), {EXACT(1 / x), 0.5}, {{EXACT(-1 / x / x), 2.5}}},
      {"rsqrt", OF_X(lg::rsqrt(x[0])), {EXACT(1 / sqrt(x)), 1.5}, {{EXACT(-0.5 / x / sqrt(x)), 7}}},
      {"hypot",
       OF_X(lg::hypot(x[0], x[1])),
       {EXACT(hypot(x, y)), 1},
       {{EXACT(x / hypot(x, y)), 3}, {EXACT(y / hypot(x, y)), 3}}},
      {"pow",
       OF_X(lg::pow(x[0], x[1])),
       {EXACT(std::pow(x, y)), 1},
       {{EXACT(y * std::pow(x, y) / x), 4, nullptr, EXACT(std::pow(x, y) / x)},
        {EXACT(std::pow(x, y) * log(x)), 4, nullptr, EXACT(std::pow(x, y))}}},
  });
}

BOOST_AUTO_TEST_CASE(exponentials_and_logarithms) {
  check_accuracy({
      {"exp", OF_X(lg::exp(x[0])), {EXACT(exp(x)), 1}, {{EXACT(exp(x)), 1}}},
      {"expm1", OF_X(lg::expm1(x[0])), {EXACT(expm1(x)), 1}, {{EXACT(exp(x)), 1}}},
      {"log", OF_X(lg::log(x[0])), {EXACT(log(x)), 1}, {{EXACT(1 / x), 0.5}}},
      {"log1p", OF_X(lg::log1p(x[0])), {EXACT(log1p(x)), 2}, {{EXACT(1 / (1 + x)), 1.5}}},
      {"log2", OF_X(lg::log2(x[0])), {EXACT(std::log2(x)), 1}, {{EXACT(1 / x / log(2.0L)), 1.5}}},
      {"log10",
       OF_X(lg::log10(x[0])),
       {EXACT(std::log10(x)), 1},
       {{EXACT(1 / x / log(10.0L)), 1.5}}},
      {"log1mexp",
       OF_X(lg::log1mexp(x[0])),
       {EXACT(x > -1 ? log(-expm1(x)) : log1p(-exp(x))), 3},
       {{EXACT(-exp(x) / abs(expm1(x))), 3}}},
      {"logaddexp",
       OF_X(lg::logaddexp(x[0], x[1])),
       {EXACT(x == y ? x + log(2.0L) : logaddexp(x, y)), 2, EXACT(1)},
       {{EXACT(sigmoid(x - y)), 4, EXACT(x < y ? sigmoid(x - y) * (y - x) : 0)},
        {EXACT(sigmoid(y - x)), 4, EXACT(y < x ? sigmoid(y - x) * (x - y) : 0)}}},
      {"xlogy",
       OF_X(lg::xlogy(x[0], x[1])),
       {EXACT(x == 0 && !std::isnan(y) ? 0 : x * log(y)), 2.5},
       {{EXACT(log(y)), 1}, {EXACT(x / y), 0.5}}},
      {"xlog1py",
       OF_X(lg::xlog1py(x[0], x[1])),
       {EXACT(x == 0 && !std::isnan(y) ? 0 : x * log1p(y)), 4},
       {{EXACT(log1p(y)), 2}, {EXACT(x / (1 + y)), 1.5}}},
  });
}

BOOST_AUTO_TEST_CASE(the_logistic_family) {
  check_accuracy({
      {"sigmoid",
       OF_X(lg::sigmoid(x[0])),
       {EXACT(sigmoid(x)), 3},
       {{EXACT(sigmoid(x) * sigmoid(-x)), 5}}},
      {"softplus", OF_X(lg::softplus(x[0])), {EXACT(softplus(x)), 3}, {{EXACT(sigmoid(x)), 3}}},
      {"logsigmoid",
       OF_X(lg::logsigmoid(x[0])),
       {EXACT(-softplus(-x)), 3},
       {{EXACT(sigmoid(-x)), 3}}},
      {"logit", OF_X(lg::logit(x[0])), {EXACT(logit(x)), 3}, {{EXACT(1 / x / (1 - x)), 2.5}}},
  });
}

BOOST_AUTO_TEST_CASE(circular_functions) {
  const ExactFunction asin_slope = EXACT(1 / sqrt((1 - x) * (1 + x)));
  check_accuracy({
      {"sin", OF_X(lg::sin(x[0])), {EXACT(std::sin(x)), 1}, {{EXACT(std::cos(x)), 1}}},
      {"cos", OF_X(lg::cos(x[0])), {EXACT(std::cos(x)), 1}, {{EXACT(-std::sin(x)), 1}}},
      {"tan",
       OF_X(lg::tan(x[0])),
       {EXACT(std::tan(x)), 1},
       {{EXACT(std::pow(std::cos(x), -2)), 4}}},
      {"asin", OF_X(lg::asin(x[0])), {EXACT(std::asin(x)), 1}, {{asin_slope, 3}}},
      {"acos", OF_X(-lg::acos(x[0])), {EXACT(-std::acos(x)), 1}, {{asin_slope, 3}}},
      {"atan", OF_X(lg::atan(x[0])), {EXACT(std::atan(x)), 1}, {{EXACT(1 / (1 + x * x)), 2.5}}},
      {"atan2",
       OF_X(lg::atan2(x[0], x[1])),
       {EXACT(std::atan2(x, y)), 2},
       {{EXACT(y / (x * x + y * y)), 5}, {EXACT(-x / (x * x + y * y)), 5}}},
  });
}

BOOST_AUTO_TEST_CASE(hyperbolic_functions) {
  check_accuracy({
      {"sinh", OF_X(lg::sinh(x[0])), {EXACT(std::sinh(x)), 3}, {{EXACT(std::cosh(x)), 3}}},
      {"cosh", OF_X(lg::cosh(x[0])), {EXACT(std::cosh(x)), 3}, {{EXACT(std::sinh(x)), 3}}},
      {"tanh",
       OF_X(lg::tanh(x[0])),
       {EXACT(std::tanh(x)), 1},
       {{EXACT(std::pow(std::cosh(x), -2)), 5}}},
      {"asinh", OF_X(lg::asinh(x[0])), {EXACT(std::asinh(x)), 1.5}, {{EXACT(1 / hypot(x, 1)), 2}}},
      {"acosh",
       OF_X(lg::acosh(x[0])),
       {EXACT(std::acosh(x)), 1.5},
       {{EXACT(1 / sqrt((x - 1) * (x + 1))), 5}}},
      {"atanh",
       OF_X(lg::atanh(x[0])),
       {EXACT(std::atanh(x)), 1},
       {{EXACT(1 / (1 - x) / (1 + x)), 3}}},
  });
}

BOOST_AUTO_TEST_CASE(piecewise_functions_are_exact) {
  const Claim flat{EXACT(0), 0};
  check_accuracy({
      {"floor", OF_X(lg::floor(x[0])), {EXACT(std::floor(x)), 0}, {flat}},
      {"ceil", OF_X(lg::ceil(x[0])), {EXACT(std::ceil(x)), 0}, {flat}},
      {"round", OF_X(lg::round(x[0])), {EXACT(std::nearbyint(x)), 0}, {flat}},
      {"sign", OF_X(lg::sign(x[0])), {EXACT(abs(x) > 0 ? std::copysign(1, x) : x), 0}, {flat}},
      {"abs", OF_X(lg::abs(x[0])), {EXACT(abs(x)), 0}, {{EXACT(x / abs(x)), 0}}},
      {"relu", OF_X(lg::relu(x[0])), {EXACT(x < 0 ? 0 : x), 0}, {{EXACT(x > 0), 0}}},
  });
}

BOOST_AUTO_TEST_SUITE_END()
