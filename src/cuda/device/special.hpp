// The primitives that CUDA's library lacks, all in f64. The CPU's vector kernels use the same
// formulas. Inlining the long ones at each call would only make a kernel slow to compile.
#pragma once

#include <cmath>

#include "cuda/device/access.hpp"
#include "kernel/ir/opcode_table.hpp"
#include "kernel/special/bernoulli.hpp"
#include "kernel/special/polynomial_coefficients.hpp"

namespace leangrad::detail::gpu {

/// The power would magnify a rounding of exponent - 1, so then it divides by the base instead.
inline double pow_less_one(double base, double exponent) {
  const double lowered = exponent - 1;
  if (lowered == 1) return base;
  if (lowered == 2) return base * base;
  const bool is_exact = lowered + 1 == exponent && exponent - lowered == 1;
  return is_exact || !std::isfinite(base) || base == 0 ? std::pow(base, lowered)
                                                       : std::pow(base, exponent) / base;
}

/// e^(product + error) = e^product (1 + error), to every digit.
inline double exp_product(double a, double b) {
  const double rounded = std::exp(a * b);
  const double corrected = std::fma(rounded, std::fma(a, b, -(a * b)), rounded);
  return std::isfinite(corrected) ? corrected : rounded;
}

/// The sum of digamma_term(k) u^(k - K), from K on.
template <int K = 1>
double digamma_series(double u) {
  constexpr double term = digamma_term(K);
  if constexpr (K == bernoulli_terms) {
    return term;
  } else {
    return std::fma(digamma_series<K + 1>(u), u, term);
  }
}

/// digamma(z + 1) = digamma(z) + 1 / z carries a small x into [1, 2].
inline double digamma_right(double x) {
  if (!(x < asymptotic_from)) {
    const double r = 1 / x;
    return std::fma(-r, std::fma(r, digamma_series(r * r), 0.5), std::log(x));
  }
  double z = x < 1 ? x + 1 : x;
  double numerator = x < 1 ? -1 : 0;
  double denominator = x < 1 ? x : 1;
  while (z > 2) {
    z -= 1;
    numerator = std::fma(numerator, z, denominator);
    denominator *= z;
  }
  constexpr auto fit = coefficients::digamma_near_root;
  constexpr auto root = coefficients::digamma_root_f64;
  double ratio = 0;
  for (const double coefficient : fit.f64) ratio = std::fma(ratio, z - fit.centre, coefficient);
  return std::fma(z - root[0] - root[1], ratio / z, numerator / denominator);
}

/// digamma(x) = digamma(1 - x) - pi cot(pi x).
[[gnu::noinline]] inline double digamma(double x) {
  if (!(x < 0)) return digamma_right(x);
  const double t = x - std::rint(x);
  return t == 0 ? not_a_number : digamma_right(1 - x) - 3.141592653589793 * cospi(t) / sinpi(t);
}

inline double integer_power(double x, int n) {
  double result = 1;
  for (; n > 1; n /= 2, x *= x) result *= n % 2 == 1 ? x : 1;
  return result * x;
}

/// The terms of Euler and Maclaurin's series from K on, where u = 1 / z^2.
template <int K = 1>
double polygamma_series(int n, double u) {
  if constexpr (K > bernoulli_terms) {
    return 0;
  } else {
    constexpr double term = polygamma_term(K);
    const double factor = n + 2 * K - 1;
    return (polygamma_series<K + 1>(n, u) + term) * (factor * (factor - 1) * u);
  }
}

/// The sum of n! / (x + k)^(n + 1) over k >= 0, in units in which only the result can overflow.
inline double zeta_sum(int n, double x) {
  double head = 0;
  double z = x;
  double ratio = 1;  // x / z
  for (int k = 1; z < n + 10; ++k) {
    head += integer_power(ratio, n + 1);
    z = x + k;
    ratio = x / z;
  }
  const double r = 1 / z;
  const double tail =
      (std::fma(0.5 * n, r, polygamma_series(n, r * r)) + 1) * integer_power(ratio, n);
  double unit = 1 / x;
  for (int j = 1; j < n; ++j) unit *= j / x;
  return unit * std::fma(n / x, head, tail);
}

/// Summed over every integer k the terms have period 1, which gives the reflection.
[[gnu::noinline]] inline double polygamma(double order, double x) {
  const int n = static_cast<int>(order);
  const double sign = n % 2 == 1 ? 1 : -1;
  if (!(x < 0)) return sign * zeta_sum(n, x);
  return sign * zeta_sum(n, x - std::floor(x)) + zeta_sum(n, std::ceil(x) - x) - zeta_sum(n, 1 - x);
}

#define LEANGRAD_DEFINE(name, arity, cost, family, ...)                     \
  [[gnu::noinline]] inline double name(double a, [[maybe_unused]] double b, \
                                       [[maybe_unused]] double c) {         \
    return __VA_ARGS__;                                                     \
  }
LEANGRAD_PORTABLE_OPCODES(LEANGRAD_DEFINE)
#undef LEANGRAD_DEFINE

}  // namespace leangrad::detail::gpu
