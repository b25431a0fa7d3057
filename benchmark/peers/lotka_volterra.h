// The posterior of a predator-prey model, with the shape and the priors of posteriordb's lynx and
// hare, on seeded synthetic counts. Every library runs this code, with a solver of its own.
#pragma once

#include <cmath>
#include <cstddef>
#include <random>
#include <vector>

namespace lotka_volterra {

using Vector = std::vector<double>;

// Four rates, two first populations and two noise scales, all as logarithms.
inline Vector start() {
  Vector x = {0.55, 0.028, 0.8, 0.024, 33.0, 6.0, 0.25, 0.25};
  for (double& each : x) each = std::log(each);
  return x;
}

template <class Y, class P>
auto prey_rate(const Y& y, const P& p) {
  return (p[0] - p[1] * y[1]) * y[0];
}

template <class Y, class P>
auto predator_rate(const Y& y, const P& p) {
  return (p[3] * y[0] - p[2]) * y[1];
}

struct Posterior {
  // The counts are at the start, and at `count` more times up to 20.
  explicit Posterior(int count) {
    Vector p = start();
    for (double& each : p) each = std::exp(each);
    Vector y = {p[4], p[5]};
    std::mt19937 random(7);
    const auto uniform = [&] { return (static_cast<double>(random()) + 0.5) / 4294967296.0; };
    const double h = 20.0 / count / 1000;
    for (int i = 0; i <= count; ++i) {
      times.push_back(20.0 * i / count);
      for (const double population : y) {
        const double radius = std::sqrt(-2 * std::log(uniform()));
        log_counts.push_back(std::log(population) +
                             0.25 * radius * std::cos(6.2831853 * uniform()));
      }
      for (int step = 0; step < 1000; ++step) {
        const Vector half = {y[0] + h / 2 * prey_rate(y, p), y[1] + h / 2 * predator_rate(y, p)};
        y = {y[0] + h * prey_rate(half, p), y[1] + h * predator_rate(half, p)};
      }
    }
  }

  // `solve(y0, p)` gives the populations as `[i][k]`, for each of the times.
  template <class T, class Solve>
  T log_density(const std::vector<T>& x, const Solve& solve) const {
    using std::exp;
    using std::log;
    const auto half_square = [](const T& z) -> T { return 0.5 * z * z; };
    const std::vector<T> p = {exp(x[0]), exp(x[1]), exp(x[2]), exp(x[3])};
    T total = x[0] + x[1] + x[2] + x[3];
    const auto path = solve(std::vector<T>{exp(x[4]), exp(x[5])}, p);
    for (std::size_t k = 0; k < 2; ++k) {
      total -= half_square((p[2 * k] - 1.0) / 0.5) + half_square((p[2 * k + 1] - 0.05) / 0.05);
      total -= half_square(x[4 + k] - std::log(10.0)) + half_square(x[6 + k] + 1.0);
      T squares = 0;
      for (std::size_t i = 0; i < times.size(); ++i)
        squares += half_square(log(path[i][k]) - log_counts[2 * i + k]);
      total -= squares * exp(-2.0 * x[6 + k]) + static_cast<double>(times.size()) * x[6 + k];
    }
    return total;
  }

  Vector times, log_counts;
};

// Any number of species in a ring, each of which eats the one before, with a growth rate for each.
struct Ring {
  explicit Ring(int species) {
    for (int i = 0; i < species; ++i) {
      y0.push_back(1 + 0.5 * std::sin(i + 1.0));
      growth.push_back(0.5 + 0.2 * std::cos(i + 1.0));
    }
    for (int i = 0; i <= 20; ++i) times.push_back(i);
  }

  template <class Y, class P, class Rates>
  static void rates(const Y& y, const P& p, Rates& dy) {
    const int n = static_cast<int>(y.size());
    for (int i = 0; i < n; ++i)
      dy[i] = y[i] * (p[i] - 0.2 * y[i] + y[i == 0 ? n - 1 : i - 1] - y[i + 1 == n ? 0 : i + 1]);
  }

  // The sum of the squares of the first species.
  template <class T, class Path>
  static T loss(const Path& path) {
    T total = 0;
    for (const auto& row : path) total += row[0] * row[0];
    return total;
  }

  Vector y0, growth, times;
};

}  // namespace lotka_volterra
