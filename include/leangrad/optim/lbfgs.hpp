/// @file
/// Unconstrained minimisation of a smooth function.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>

#include "leangrad/core/tensor.hpp"

/// Optimisers.
namespace leangrad::optim {

/// When LBFGS stops, and how much it remembers.
struct LBFGSOptions {
  int max_iter = 1000;           ///< The most steps.
  double tolerance_grad = 1e-7;  ///< It has converged when no gradient entry is larger in size.
  int history_size = 10;         ///< How many steps shape the curvature. Each takes two tensors.
};

/// Why a minimisation ended.
enum class Status : std::uint8_t {
  converged,        ///< The gradient is within the tolerance.
  iteration_limit,  ///< It ran out of steps.
  no_progress,      ///< No step along the gradient helps: rounding, a kink or no lower bound.
};

/// Prints the reason in words.
std::ostream& operator<<(std::ostream& out, Status status);

/// The last point that a minimisation reached.
struct Minimum {
  Tensor x;                                 ///< The point.
  double value = 0;                         ///< The function there.
  Tensor gradient;                          ///< Its gradient there.
  int iterations = 0;                       ///< The steps taken.
  std::int64_t evaluations = 0;             ///< The calls of the function.
  Status status = Status::iteration_limit;  ///< Why it ended.

  /// Whether the gradient is within the tolerance.
  bool converged() const noexcept { return status == Status::converged; }
};

/// The limited-memory BFGS method.
class LBFGS {
 public:
  /// Throws DomainError for a negative option or an empty history.
  explicit LBFGS(const LBFGSOptions& options = {});

  /// Minimises the one-element `f` from `start`, where it and its gradient must be finite.
  /// At later points, a result that is not finite, or a DomainError, only shortens the step.
  Minimum minimize(const std::function<Tensor(const Tensor&)>& f, const Tensor& start) const;

 private:
  LBFGSOptions options_;
};

}  // namespace leangrad::optim
