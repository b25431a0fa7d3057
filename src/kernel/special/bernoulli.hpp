// The Bernoulli numbers, which the asymptotic series of the gamma family are made of.
#pragma once

#include <array>

namespace leangrad::detail {

/// From this argument on, the terms below give the series of lgamma and digamma to every digit.
inline constexpr int asymptotic_from = 8;

/// How many are listed.
inline constexpr int bernoulli_terms = 10;

/// B(2k), for k from 1 to `bernoulli_terms`.
constexpr double even_bernoulli(int k) {
  constexpr std::array<double, bernoulli_terms> numbers = {
      1.0 / 6,       -1.0 / 30, 1.0 / 42,      -1.0 / 30,     5.0 / 66,
      -691.0 / 2730, 7.0 / 6,   -3617.0 / 510, 43867.0 / 798, -174611.0 / 330};
  return numbers[k - 1];
}

/// lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + the sum of lgamma_term(k) / x^(2k - 1).
constexpr double lgamma_term(int k) { return even_bernoulli(k) / (2 * k * (2 * k - 1)); }

/// digamma(x) = log(x) - 1 / (2x) - the sum of digamma_term(k) / x^(2k).
constexpr double digamma_term(int k) { return even_bernoulli(k) / (2 * k); }

/// |polygamma(n, x)| x^n / (n - 1)! = 1 + n / (2x) + the sum of
/// polygamma_term(k) n (n + 1) ... (n + 2k - 1) / x^(2k).
constexpr double polygamma_term(int k) {
  double factorial = 1;
  for (int i = 2; i <= 2 * k; ++i) factorial *= i;
  return even_bernoulli(k) / factorial;
}

inline constexpr double half_log_two_pi = 0.91893853320467274178;

}  // namespace leangrad::detail
