// Generic scalar code, which leangrad and each scalar peer differentiate unchanged.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

namespace workloads {

inline const std::vector<double> kRecurrencePoint = {0.5, 0.999, 0.1};
constexpr int kRecurrenceSteps = 10'000;  // Of two operations.

template <class T>
T recurrence(const std::vector<T>& p) {
  T y = p[0];
  for (int step = 0; step < kRecurrenceSteps; ++step) y = y * p[1] + p[2];
  return y;
}

inline const std::vector<double> kRk4Point = {1, 0.5, 1.1, 0.4, 0.1, 0.4};

// 1000 steps of 50 operations, for the Lotka-Volterra equations from a start and four rates.
template <class T>
T rk4(const std::vector<T>& p) {
  using State = std::array<T, 2>;
  constexpr double h = 0.01;
  const auto rate = [&](const State& y) {
    return State{y[0] * (p[2] - p[3] * y[1]), y[1] * (p[4] * y[0] - p[5])};
  };
  State y = {p[0], p[1]};
  for (int step = 0; step < 1000; ++step) {
    const State k1 = rate(y);
    const State k2 = rate({y[0] + h / 2 * k1[0], y[1] + h / 2 * k1[1]});
    const State k3 = rate({y[0] + h / 2 * k2[0], y[1] + h / 2 * k2[1]});
    const State k4 = rate({y[0] + h * k3[0], y[1] + h * k3[1]});
    for (std::size_t i = 0; i < 2; ++i) y[i] += h / 6 * (k1[i] + 2.0 * k2[i] + 2.0 * k3[i] + k4[i]);
  }
  return y[0] + y[1];
}

constexpr int kLuSize = 30;

// The columns of a matrix that needs pivoting, then a right-hand side.
inline std::vector<double> lu_point() {
  std::vector<double> p(kLuSize * (kLuSize + 1));
  for (std::size_t i = 0; i < p.size(); ++i) p[i] = std::sin(static_cast<double>(i * i));
  return p;
}

// The sum of the solution. `Matrix` is an Eigen matrix of T, of dynamic size.
template <class Matrix, class T>
T lu(const std::vector<T>& p) {
  const auto system = Matrix::Map(p.data(), kLuSize, kLuSize + 1);
  return system.leftCols(kLuSize).partialPivLu().solve(system.col(kLuSize)).sum();
}

// The same without Eigen, which suits some peers better.
template <class T>
T lu_by_loops(std::vector<T> p) {
  using std::fabs;
  const auto a = [&](int i, int j) -> T& { return p[j * kLuSize + i]; };
  for (int k = 0; k < kLuSize; ++k) {
    int best = k;
    for (int i = k + 1; i < kLuSize; ++i) best = fabs(a(i, k)) > fabs(a(best, k)) ? i : best;
    for (int j = k; j <= kLuSize; ++j) std::swap(a(k, j), a(best, j));
    for (int i = k + 1; i < kLuSize; ++i) a(i, k) /= a(k, k);
    for (int j = k + 1; j <= kLuSize; ++j) {
      for (int i = k + 1; i < kLuSize; ++i) a(i, j) -= a(i, k) * a(k, j);
    }
  }
  T total = 0.0;
  for (int k = kLuSize - 1; k >= 0; --k) {
    a(k, kLuSize) /= a(k, k);
    total += a(k, kLuSize);
    for (int i = 0; i < k; ++i) a(i, kLuSize) -= a(i, k) * a(k, kLuSize);
  }
  return total;
}

}  // namespace workloads
