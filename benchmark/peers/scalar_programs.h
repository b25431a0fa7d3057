// Ordinary templated numerics, which leangrad and its scalar peers differentiate unchanged. Each
// has a point `start()` and a generic call.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <vector>

namespace scalar_programs {

using Vector = std::vector<double>;

inline Vector wiggle(std::size_t count, double centre, double size, double frequency) {
  Vector values(count);
  for (std::size_t i = 0; i < count; ++i) {
    values[i] = centre + size * std::sin(frequency * static_cast<double>((i + 1) * (i + 1)));
  }
  return values;
}

/// A gradient: Burgers' equation with a viscosity in each cell.
struct Burgers {
  int steps = 2000;
  static Vector start() { return wiggle(1000, 0.2, 0.05, 1.1); }
  template <class T>
  T operator()(const std::vector<T>& viscosity) const {
    const std::size_t n = viscosity.size();
    std::vector<T> u(n);
    for (std::size_t i = 0; i < n; ++i) u[i] = 0.5 + 0.3 * std::sin(6.283 * i / n);
    std::vector<T> next = u;
    for (int step = 0; step < steps; ++step, u.swap(next)) {
      for (std::size_t i = 1; i + 1 < n; ++i) {
        next[i] = u[i] + viscosity[i] * (u[i + 1] - 2.0 * u[i] + u[i - 1]) -
                  0.05 * u[i] * (u[i + 1] - u[i - 1]);
      }
    }
    T energy = 0;
    for (const T& speed : u) energy += speed * speed;
    return energy;
  }
};

/// A gradient: a swaption in a LIBOR market model, with 80 rates and then 80 volatilities.
struct Libor {
  static constexpr int rates = 80, steps = 40, paths = 200;
  Vector shocks = wiggle(steps * paths, 0, 1.4, 0.7);
  static Vector start() {
    Vector x(2 * rates, 0.2);
    std::fill_n(x.begin(), rates, 0.05);
    return x;
  }
  template <class T>
  T operator()(const std::vector<T>& x) const {
    using std::exp;
    T total = 0;
    for (int path = 0; path < paths; ++path) {
      std::vector<T> rate(x.begin(), x.begin() + rates);
      T account = 1, bond = 1, annuity = 0;
      for (int n = 0; n < steps; ++n) {
        T drift = 0;
        for (int i = n + 1; i < rates; ++i) {
          const T& vol = x[rates + i - n - 1];
          drift += 0.25 * vol * rate[i] / (1.0 + 0.25 * rate[i]);
          rate[i] *= exp(0.25 * vol * drift + vol * (0.5 * shocks[steps * path + n] - 0.125 * vol));
        }
        account *= 1.0 + 0.25 * rate[n];
      }
      for (int i = steps; i < rates; ++i) {
        bond /= 1.0 + 0.25 * rate[i];
        annuity += 0.25 * bond;
      }
      const T swap = 1.0 - bond - 0.045 * annuity;
      if (swap > 0) total += swap / account;
    }
    return total / paths;
  }
};

/// A gradient: gated cells with diagonal weights.
struct Cells {
  static constexpr int units = 32;
  Vector signal = wiggle(8000, 0, 1, 0.3);
  static Vector start() { return wiggle(4 * units, 0.1, 0.6, 0.9); }
  template <class T>
  T operator()(const std::vector<T>& w) const {
    using std::erf, std::log1p, std::tanh;
    std::vector<T> state(units, T(0));
    T loss = 0;
    for (const double input : signal) {
      for (int u = 0; u < units; ++u) {
        const T gate = 0.5 + 0.5 * erf(w[4 * u] * input + w[4 * u + 1]);
        state[u] =
            gate * state[u] + (1.0 - gate) * tanh(w[4 * u + 2] * state[u] + w[4 * u + 3] * input);
        loss += log1p(state[u] * state[u]);
      }
    }
    return loss;
  }
};

/// A Hessian-vector product: the distance from each point to its nearest centre.
struct Clusters {
  static constexpr int points = 3000, centres = 50, axes = 8;
  Vector data = wiggle(points * axes, 0, 1, 0.37);
  static Vector start() { return wiggle(centres * axes, 0, 1, 1.3); }
  template <class T>
  T operator()(const std::vector<T>& x) const {
    T total = 0;
    for (int p = 0; p < points; ++p) {
      T nearest = 1e300;
      for (int c = 0; c < centres; ++c) {
        T squared = 0;
        for (int a = 0; a < axes; ++a) {
          const T gap = x[c * axes + a] - data[p * axes + a];
          squared += gap * gap;
        }
        if (squared < nearest) nearest = squared;
      }
      total += nearest;
    }
    return total;
  }
};

/// A Jacobian of 8000 by 20: points that are blended over the links of a planar arm.
struct Skin {
  static constexpr int links = 10, points = 4000;
  Vector offsets = wiggle(2 * points, 0, 1, 0.5), weights = wiggle(links * points, 0.1, 0.1, 0.8);
  static Vector start() { return wiggle(2 * links, 0.5, 0.3, 0.6); }
  template <class T>
  std::vector<T> operator()(const std::vector<T>& x) const {
    using std::cos, std::sin;
    std::vector<T> skin(2 * points, T(0));
    T angle = 0, right = 0, up = 0;
    for (int link = 0; link < links; ++link) {
      angle += x[2 * link];
      const T c = cos(angle), s = sin(angle);
      right += x[2 * link + 1] * c;
      up += x[2 * link + 1] * s;
      for (int p = 0; p < points; ++p) {
        const double weight = weights[link * points + p], a = offsets[2 * p],
                     b = offsets[2 * p + 1];
        skin[2 * p] += weight * (right + c * a - s * b);
        skin[2 * p + 1] += weight * (up + s * a + c * b);
      }
    }
    return skin;
  }
};

/// A sparse Jacobian, and the sparse Hessian of a weighted sum: a cart and pole by trapezoidal
/// collocation, with five variables at each knot.
struct CartPole {
  static Vector start(std::size_t knots) { return wiggle(5 * knots, 0.3, 0.2, 0.4); }
  static Vector weights(std::size_t knots) { return wiggle(4 * (knots - 1), 0.1, 1, 0.7); }
  template <class T>
  static std::array<T, 4> rates(const T* z) {
    using std::cos, std::sin;
    const T s = sin(z[1]), c = cos(z[1]), mass = 1.0 + 0.3 * s * s, swing = 0.15 * s * z[3] * z[3];
    return {z[2], z[3], T((swing + z[4] + 2.943 * c * s) / mass),
            T(-(c * (swing + z[4]) + 12.753 * s) / (0.5 * mass))};
  }
  template <class T>
  std::vector<T> operator()(const std::vector<T>& x) const {
    const std::size_t knots = x.size() / 5;
    const double half_step = 1.0 / static_cast<double>(knots - 1);
    std::vector<T> defects;
    std::array<T, 4> before = rates(x.data());
    for (std::size_t k = 1; k < knots; ++k) {
      const std::array<T, 4> after = rates(&x[5 * k]);
      for (std::size_t i = 0; i < 4; ++i) {
        defects.push_back(x[5 * k + i] - x[5 * k - 5 + i] - half_step * (before[i] + after[i]));
      }
      before = after;
    }
    return defects;
  }
  template <class T>
  T operator()(const std::vector<T>& x, const Vector& weights) const {
    const std::vector<T> defects = (*this)(x);
    T total = 0;
    for (std::size_t i = 0; i < defects.size(); ++i) total += weights[i] * defects[i];
    return total;
  }
};

}  // namespace scalar_programs
