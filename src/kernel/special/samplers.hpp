// Draws that take an unknown number of random bits. Both backends compile this file, so one seed
// gives the same draws on every device.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/non_finite.hpp"
#include "kernel/special/bernoulli.hpp"

namespace leangrad::detail {

/// A distribution that is drawn by rejection.
enum class Sampler : std::uint8_t {
  log_gamma,  // The logarithm of a draw with the shape a and rate 1.
  poisson,    // With the mean a.
  binomial,   // With a trials, and the log-odds b.
};

namespace samplers {

struct RandomBits {
  std::uint64_t first, second;
};

/// Philox 4x32-10 of Salmon and others (2011). `low` and `high` are the halves of the counter.
inline RandomBits philox(std::uint64_t key, std::uint64_t low, std::uint64_t high) {
  constexpr std::uint64_t half = 0xFFFFFFFF;
  std::uint64_t a = low & half, b = low >> 32U, c = high & half, d = high >> 32U;
  for (std::uint64_t round = 0; round < 10; ++round) {
    const std::uint64_t left = 0xD2511F53 * a;
    const std::uint64_t right = 0xCD9E8D57 * c;
    a = (right >> 32U ^ b ^ (key + round * 0x9E3779B9)) & half;
    c = (left >> 32U ^ d ^ ((key >> 32U) + round * 0xBB67AE85)) & half;
    b = right & half;
    d = left & half;
  }
  return {a << 32U | b, c << 32U | d};
}

/// The random bits of one element. Its counter in the stream gives the key of a stream of its own.
class Substream {
 public:
  Substream(std::uint64_t seed, std::uint64_t call, std::uint64_t element)
      : key_(philox(seed, element, call).first) {}

  /// In (0, 1).
  double uniform() {
    if (drawn_ % 2 == 0) bits_ = philox(key_, drawn_ / 2, 0);
    const std::uint64_t bits = drawn_++ % 2 == 0 ? bits_.first : bits_.second;
    return (static_cast<double>(bits >> 12U) + 0.5) * 0x1p-52;
  }

  /// By Marsaglia's polar method.
  double normal() {
    for (;;) {
      const double x = 2 * uniform() - 1;
      const double y = 2 * uniform() - 1;
      const double square = x * x + y * y;
      if (square < 1) return x * std::sqrt(-2 * std::log(square) / square);
    }
  }

 private:
  std::uint64_t key_;
  std::uint64_t drawn_ = 0;
  RandomBits bits_ = {};
};

/// Marsaglia and Tsang (2000). It stays in logarithms, where a tiny shape cannot underflow.
inline double log_gamma(Substream& bits, double shape) {
  if (!(shape > 0 && shape < infinity)) return not_a_number;
  const double shrink = shape < 1 ? std::log(bits.uniform()) / shape : 0;
  const double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
  for (;;) {
    const double t = bits.normal() / (3 * std::sqrt(d));
    if (t <= -1) continue;
    // The logarithm of the acceptance is 3 d (log1p(t) - t + t^2 / 2 - t^3 / 3).
    const double log_root = std::log1p(t);
    const double rest =
        std::abs(t) < 1e-4 ? -t * t * t * t / 4 : log_root - t * (1 - t * (0.5 - t / 3));
    if (std::log(bits.uniform()) < 3 * (d * rest)) return std::log(d) + 3 * log_root + shrink;
  }
}

/// Below this mean a count is found by adding up its probabilities.
inline constexpr double rejection_from_mean = 10;
/// Past this variance the exact samplers round badly, and a count is normal to one part in 10^6.
inline constexpr double normal_from_variance = 1e12;

/// The Poisson log-probability of k. It takes k - mean too, so that no large terms cancel.
inline double log_poisson(double k, double mean, double excess) {
  if (k < asymptotic_from) {
    double factorial = 1;
    for (int i = 2; i <= k; ++i) factorial *= i;
    return k * std::log(mean) - mean - std::log(factorial);
  }
  const double u = 1 / (k * k);
  const double stirling = (1.0 / 12 - u * (1.0 / 360 - u * (1.0 / 1260 - u / 1680))) / k;
  return excess - k * std::log1p(excess / mean) - 0.5 * std::log(k) - half_log_two_pi - stirling;
}

/// By inversion, where `ratio(k)` is the probability of k + 1 over that of k.
template <class Ratio>
double small_count(Substream& bits, double of_zero, Ratio ratio) {
  for (;;) {
    double left = bits.uniform();
    double probability = of_zero;
    for (int k = 0; probability > 0; probability *= ratio(k++)) {
      left -= probability;
      if (left <= 0) return k;
    }
  }
}

/// Hörmann's transformed rejection with a squeeze (1993). He names the constants of its hat.
struct Hat {
  double a, b, centre, height, squeeze;

  template <class LogProbability>
  double draw(Substream& bits, double most, LogProbability log_probability) const {
    for (;;) {
      const double u = bits.uniform() - 0.5;
      const double v = bits.uniform();
      const double edge = 0.5 - std::abs(u);
      const double k = std::floor((2 * a / edge + b) * u + centre);
      if (k < 0 || k > most) continue;
      if (edge >= 0.07 && v <= squeeze) return k;
      if (std::log(v * height / (a / (edge * edge) + b)) <= log_probability(k)) return k;
    }
  }
};

inline double poisson(Substream& bits, double mean) {
  if (!(mean >= 0)) return not_a_number;
  if (mean == infinity) return mean;
  if (mean > normal_from_variance) return std::round(mean + std::sqrt(mean) * bits.normal());
  if (mean < rejection_from_mean)
    return small_count(bits, std::exp(-mean), [=](int k) { return mean / (k + 1); });
  const double b = 0.931 + 2.53 * std::sqrt(mean);
  const Hat hat{-0.059 + 0.02483 * b, b, mean + 0.43, 1.1239 + 1.1328 / (b - 3.4),
                0.9277 - 3.6224 / (b - 2)};
  return hat.draw(bits, infinity, [=](double k) { return log_poisson(k, mean, k - mean); });
}

/// The count of the outcome whose odds are at most 1.
inline double rarer_count(Substream& bits, double trials, double odds) {
  const double p = odds / (1 + odds);
  const double mean = trials * p;
  const double variance = mean * (1 - p);
  if (variance > normal_from_variance)
    return std::round(mean + std::sqrt(variance) * bits.normal());
  if (mean < rejection_from_mean) {
    return small_count(bits, std::exp(-trials * std::log1p(odds)),
                       [=](int k) { return odds * (trials - k) / (k + 1); });
  }
  // A binomial count is one of two Poisson counts, given their sum.
  const auto log_weight = [=](double k) {
    return log_poisson(k, mean, k - mean) + log_poisson(trials - k, trials - mean, mean - k);
  };
  const double b = 1.15 + 2.53 * std::sqrt(variance);
  const Hat hat{-0.0873 + 0.0248 * b + 0.01 * p, b, mean + 0.5,
                (2.83 + 5.1 / b) * std::sqrt(variance), 0.92 - 4.2 / b};
  return hat.draw(bits, trials,
                  [=](double k) { return log_weight(k) - log_weight(std::floor(mean + p)); });
}

inline double binomial(Substream& bits, double trials, double log_odds) {
  if (!(trials >= 0 && trials < infinity) || std::isnan(log_odds)) return not_a_number;
  const double rarer = rarer_count(bits, std::floor(trials), std::exp(-std::abs(log_odds)));
  return log_odds > 0 ? trials - rarer : rarer;
}

inline double draw(Sampler sampler, Substream bits, double a, double b) {
  if (sampler == Sampler::log_gamma) return log_gamma(bits, a);
  return sampler == Sampler::poisson ? poisson(bits, a) : binomial(bits, a, b);
}

}  // namespace samplers
}  // namespace leangrad::detail
