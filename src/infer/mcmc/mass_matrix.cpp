#include "infer/mcmc/mass_matrix.hpp"

#include <algorithm>
#include <array>

#include "leangrad/core/creation.hpp"
#include "leangrad/linalg/factor.hpp"
#include "leangrad/ops/arithmetic.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad::detail {
namespace {

Tensor identity(std::size_t size, bool is_dense) {
  return is_dense ? leangrad::eye(static_cast<std::int64_t>(size)) : ones(size);
}

}  // namespace

// Sums in fixed lanes can be vectorised, and yet round alike wherever the arrays lie.
double dot_of(const double* a, const double* b, std::size_t count) {
  std::array<double, 4> lanes{};
  const std::size_t whole = count - count % lanes.size();
  for (std::size_t i = 0; i < whole; i += lanes.size()) {
    for (std::size_t k = 0; k < lanes.size(); ++k) lanes[k] += a[i + k] * b[i + k];
  }
  for (std::size_t i = whole; i < count; ++i) lanes[0] += a[i] * b[i];
  return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}

MassMatrix::MassMatrix(std::size_t size, bool is_dense)
    : size_(size),
      is_dense_(is_dense),
      inverse_mass_(identity(size, is_dense)),
      factor_(inverse_mass_.to_vector()),
      mean_(size),
      scatter_(factor_.size()) {}

void MassMatrix::drift(double step, const Reals& momentum, Reals& position) const {
  if (!is_dense_) {
    for (std::size_t i = 0; i < size_; ++i) position[i] += step * factor_[i] * momentum[i];
    return;
  }
  for (std::size_t j = 0; j < size_; ++j) {
    const double length = step * momentum[j];
    for (std::size_t i = j; i < size_; ++i) position[i] += length * factor_[j * size_ + i];
  }
}

void MassMatrix::whiten(const Reals& gradient, Reals& force) const {
  if (!is_dense_) {
    for (std::size_t i = 0; i < size_; ++i) force[i] = factor_[i] * gradient[i];
    return;
  }
  for (std::size_t j = 0; j < size_; ++j)
    force[j] = dot_of(&factor_[j * size_ + j], &gradient[j], size_ - j);
}

void MassMatrix::observe(const Reals& position) {
  ++count_;
  for (std::size_t j = 0; j < size_; ++j) {
    const double gap = (position[j] - mean_[j]) * (count_ - 1) / count_;
    if (!is_dense_) scatter_[j] += gap * (position[j] - mean_[j]);
    for (std::size_t i = 0; is_dense_ && i < size_; ++i)
      scatter_[j * size_ + i] += gap * (position[i] - mean_[i]);
  }
  for (std::size_t i = 0; i < size_; ++i) mean_[i] += (position[i] - mean_[i]) / count_;
}

// As if five more draws had had a variance of 1e-3. An estimate that overflows is not taken.
void MassMatrix::adapt() {
  const Tensor scatter = tensor(scatter_, inverse_mass_.shape());
  const Tensor covariance =
      (scatter * (count_ / (count_ - 1)) + 5e-3 * identity(size_, is_dense_)) / (count_ + 5);
  count_ = 0;
  std::ranges::fill(mean_, 0);
  std::ranges::fill(scatter_, 0);

  const Tensor factor = is_dense_ ? transpose(cholesky_ex(covariance).result) : sqrt(covariance);
  if (!all(isfinite(factor)).item<bool>()) return;
  factor_ = factor.to_vector();
  inverse_mass_ = covariance;
}

}  // namespace leangrad::detail
