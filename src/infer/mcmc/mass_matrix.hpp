// The inverse mass matrix, as its Cholesky factor L. A momentum is kept as L^T p, so it is standard
// normal, and the kinetic energy and the test for a U-turn are plain dot products.
#pragma once

#include <cstddef>
#include <vector>

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

using Reals = std::vector<double>;

class MassMatrix {
 public:
  /// The identity.
  MassMatrix(std::size_t size, bool is_dense);

  /// `position += step L momentum`
  void drift(double step, const Reals& momentum, Reals& position) const;
  /// `force = L^T gradient`
  void whiten(const Reals& gradient, Reals& force) const;

  void observe(const Reals& position);
  /// Takes the covariance of what it has observed since the last time, shrunk a little.
  void adapt();

  const Tensor& inverse_mass() const noexcept { return inverse_mass_; }

 private:
  std::size_t size_;
  bool is_dense_;
  Tensor inverse_mass_;
  Reals factor_;  // The diagonal of L, or its columns.

  // Welford's sums.
  double count_ = 0;
  Reals mean_, scatter_;
};

double dot_of(const double* a, const double* b, std::size_t count);
inline double dot_of(const Reals& a, const Reals& b) {
  return dot_of(a.data(), b.data(), a.size());
}

}  // namespace leangrad::detail
