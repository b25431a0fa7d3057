// A tail over its density is the reciprocal of a continued fraction. Running the same recurrence on
// dual numbers gives its derivatives in the shapes, which have no closed form.
// Both backends compile this file.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/non_finite.hpp"

namespace leangrad::detail::fractions {

template <class T>
struct Dual {
  T value;
  T slope{};

  friend Dual operator+(const Dual& a, const Dual& b) {
    return {a.value + b.value, a.slope + b.slope};
  }
  friend Dual operator-(const Dual& a, const Dual& b) {
    return {a.value - b.value, a.slope - b.slope};
  }
  friend Dual operator*(const Dual& a, const Dual& b) {
    return {a.value * b.value, a.slope * b.value + a.value * b.slope};
  }
  friend Dual operator/(const Dual& a, const Dual& b) {
    const T quotient = a.value / b.value;
    return {quotient, (a.slope - quotient * b.slope) / b.value};
  }
  friend Dual operator+(const Dual& a, double b) { return {a.value + b, a.slope}; }
  friend Dual operator*(const Dual& a, double b) { return {a.value * b, a.slope * b}; }
};

// `x` as a number that carries one derivative for each flag, along itself where that is set.
inline double seeded(double x) { return x; }
template <class... Rest>
auto seeded(double x, bool varies, Rest... rest) {
  return Dual<decltype(seeded(x, rest...))>{seeded(x, rest...),
                                            seeded(varies, (static_cast<void>(rest), false)...)};
}

// The highest derivative of log(x) that `x` carries.
inline double of_logarithm(double x) { return std::log(x); }
inline double of_logarithm(const Dual<double>& x) { return x.slope / x.value; }
inline double of_logarithm(const Dual<Dual<double>>& x) { return (x.slope / x.value).slope; }

// NaN counts as negligible, so that it ends the recurrence.
inline bool is_negligible(double term, double sum) {
  return !(std::abs(term) > 0x1p-54 * std::abs(sum));
}
template <class T>
bool is_negligible(const Dual<T>& term, const Dual<T>& sum) {
  return is_negligible(term.value, sum.value) && is_negligible(term.slope, sum.slope);
}

template <class T>
struct Terms {
  T above, below;
};

template <class T>
Terms<T> level_of(const T& above, const T& below) {
  return {above, below};
}

// -log(first + a_1 / (b_1 + a_2 / (b_2 + ...))) by Steed's method, where level(m) is (a_m, b_m).
// At the very centre of a distribution it takes about 9 shape^(1/3) steps.
template <class T, class Level>
double log_reciprocal(T sum, Level level) {
  constexpr int most_steps = 1 << 22;
  auto [term, denominator] = level(1);
  term = term / denominator;
  for (int m = 2; !is_negligible(term, sum); ++m) {
    if (m == most_steps) return not_a_number;
    sum = sum + term;
    const auto [a, b] = level(m);
    const T ratio = a / denominator;
    denominator = b + ratio;
    term = term * (ratio / denominator) * -1.0;
  }
  return -of_logarithm(sum);
}

// The fraction of DiDonato and Morris (1992), which takes both x and y = 1 - x.
template <class T>
double beta_below(const T& a, const T& b, double x, double y) {
  const T margin = a * y - b * x + 1.0;
  return log_reciprocal(a / (a + 1.0) * margin, [&](double m) {
    const T middle = a + (2 * m - 1);
    const T pull = (b + -m) * x / middle * m;
    return level_of((a + (m - 1)) / middle * ((a + b + (m - 1)) * x) * pull,
                    pull + (a + m) / (middle + 2.0) * (margin + m * (1 + y)) + m);
  });
}

// Its limit as b grows with b x fixed.
template <class T>
double gamma_below(const T& a, double x) {
  const T margin = a + -x + 1.0;
  return log_reciprocal(a / (a + 1.0) * margin, [&](double m) {
    const T middle = a + (2 * m - 1);
    const T pull = (T{} + m * x) / middle;
    return level_of((a + (m - 1)) / middle * x * pull,
                    pull + (a + m) / (middle + 2.0) * (margin + 2 * m) + m);
  });
}

// Legendre's fraction.
template <class T>
double gamma_above(const T& a, double x) {
  const T margin = a * -1.0 + x + 1.0;
  return log_reciprocal(margin, [&](double m) { return level_of((a + -m) * m, margin + 2 * m); });
}

template <bool... InA>
double gamma_tail(double a, double x, double /*log_x*/) {
  if (!(a > 0 && x >= 0)) return not_a_number;
  const auto shape = seeded(a, InA...);
  return x < std::max(a, 1.0) ? gamma_below(shape, x) : gamma_above(shape, x);
}

template <bool... InA>
double beta_tail(double a, double b, double log_odds) {
  if (!(a > 0 && b > 0)) return not_a_number;
  return beta_below(seeded(a, InA...), seeded(b, !InA...), 1 / (1 + std::exp(-log_odds)),
                    1 / (1 + std::exp(log_odds)));
}

}  // namespace leangrad::detail::fractions
