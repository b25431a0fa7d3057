/// @file
/// Bijections from the whole space onto constrained sets, with their log-Jacobians.
#pragma once

#include <initializer_list>
#include <memory>
#include <utility>
#include <vector>

#include "leangrad/distributions/constraint.hpp"

namespace leangrad {

namespace detail {

class Bijector;

struct Link {
  std::shared_ptr<const Bijector> bijector;
  bool is_inverted = false;
};

struct Chain {
  std::vector<Link> links;
  int extra_rank = 0;  // The log-Jacobian is summed over this many more axes than it must be.
};

}  // namespace detail

namespace distributions {

/// Pyro keeps these in a module of their own, so both spellings work.
inline namespace transforms {

/// A differentiable bijection. It is a cheap, immutable value, and the classes that derive from it
/// add no state. An argument outside its domain throws DomainError.
class Transform {
 public:
  /// The identity.
  Transform() = default;
  /// The parts, applied in order.
  Transform(std::initializer_list<Transform> parts) : Transform(std::vector(parts)) {}
  /// The same.
  Transform(const std::vector<Transform>& parts);

  /// The image of `x`.
  Tensor operator()(const Operand& x) const;
  /// What `y` is the image of.
  Tensor inv(const Operand& y) const { return inv()(y); }
  /// The inverse bijection.
  Transform inv() const;

  /// The logarithm of the size of the Jacobian's determinant, for each event of `x`.
  Tensor log_abs_det_jacobian(const Operand& x) const;
  /// The same, given the image too. It works from whichever is unconstrained.
  Tensor log_abs_det_jacobian(const Operand& x, const Operand& y) const;

  /// The set that it takes.
  Constraint domain() const { return inv().codomain(); }
  /// The set that it gives.
  Constraint codomain() const;
  /// The shape of the image of a tensor.
  Shape forward_shape(const Shape& shape) const;
  /// The shape of what a tensor is the image of.
  Shape inverse_shape(const Shape& shape) const { return inv().forward_shape(shape); }

  /// @cond
  explicit Transform(detail::Chain chain) : chain_(std::move(chain)) {}
  const detail::Chain& chain() const noexcept { return chain_; }
  /// @endcond

 private:
  detail::Chain chain_;
};

/// Pyro's name for a Transform of several parts.
using ComposeTransform = Transform;

/// `exp(x)`
struct ExpTransform : Transform {
  ExpTransform();  ///< Makes it.
};

/// `softplus(x)`
struct SoftplusTransform : Transform {
  SoftplusTransform();  ///< Makes it.
};

/// `loc + scale x`
struct AffineTransform : Transform {
  AffineTransform(const Operand& loc, const Operand& scale);  ///< Both finite, and `scale` not 0.
};

/// `low + (high - low) sigmoid(x)`. Where one bound is infinite it is `low + exp(x)` or
/// `high - exp(x)`, and where both are it is `x`.
struct IntervalTransform : Transform {
  IntervalTransform(const Operand& low, const Operand& high);  ///< They may be differentiable.
};

/// `sigmoid(x)`
struct SigmoidTransform : IntervalTransform {
  SigmoidTransform() : IntervalTransform(0.0, 1.0) {}  ///< Makes it.
};

/// A rising vector: `x[0]`, then steps of `exp(x[i])`.
struct OrderedTransform : Transform {
  OrderedTransform();  ///< Makes it.
};

/// The same from `exp(x[0])`.
struct PositiveOrderedTransform : Transform {
  PositiveOrderedTransform();  ///< Makes it.
};

/// `n - 1` numbers to `n` probabilities, by breaking a stick. Zeros give equal probabilities.
struct StickBreakingTransform : Transform {
  StickBreakingTransform();  ///< Makes it.
};

/// `n (n - 1) / 2` numbers to the Cholesky factor of a correlation matrix. Their `tanh` are its
/// partial correlations, row by row.
struct CorrCholeskyTransform : Transform {
  CorrCholeskyTransform();  ///< Makes it.
};

}  // namespace transforms

/// The bijection from the whole space onto a set. A discrete set throws TypeError.
Transform biject_to(const Constraint& constraint);

}  // namespace distributions
}  // namespace leangrad
