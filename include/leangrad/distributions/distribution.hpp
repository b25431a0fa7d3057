/// @file
/// What every distribution can do. Shapes are Pyro's: sample_shape + batch_shape + event_shape.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <utility>

#include "leangrad/distributions/family.hpp"

namespace leangrad {

namespace detail {

class Law;

/// Unless all is validated, a value outside the support has log-probability -inf.
enum class Validation : std::uint8_t { none, parameters, all };

/// A law, and all that expand, to_event and mask have done to it.
struct Batch {
  explicit Batch(std::shared_ptr<const Law> of);

  std::shared_ptr<const Law> law;
  Shape shape;     // Without the law's own event.
  int joined = 0;  // This many of its last axes count as part of the event.
  Tensor mask;     // It broadcasts to the shape. Undefined means that all is observed.
  bool is_all_masked = false;
  bool is_tracked = true;  // Whether the parameters get gradients.
  Validation validation = Validation::all;
};

}  // namespace detail

namespace distributions {

/// A batch of distributions of one family. It is a cheap, immutable value; the classes that derive
/// from it add no state, so any of them can be stored as one.
///
/// Parameters and values are validated when they are used. What is invalid and not masked throws
/// DomainError, with its index and its value. What a family does not have throws TypeError.
class Distribution {
 public:
  /// A member of a family, such as one of your own.
  Distribution(const Family& family, std::initializer_list<Operand> parameters);

  /// The axes along which draws are independent.
  Shape batch_shape() const;
  /// The axes of one draw.
  Shape event_shape() const;
  /// How many those are.
  int event_dim() const { return event_shape().rank(); }
  /// The closed set that draws lie in.
  Constraint support() const;
  /// A parameter as it was given, by its name in the constructor.
  Tensor parameter(std::string_view name) const;
  /// Whether rsample() works.
  bool has_rsample() const noexcept;

  /// The log-density or log-mass of `value`, in the shape sample_shape + batch_shape.
  Tensor log_prob(const Operand& value) const;
  /// The sum of log_prob(). With more data than parameters, it saves only the gradients.
  Tensor log_prob_sum(const Operand& value) const;

  /// Untracked draws, in the shape sample_shape + batch_shape + event_shape.
  Tensor sample(Generator& generator, const Shape& sample_shape = {}) const;
  /// The same draws as sample(), differentiable in the parameters.
  Tensor rsample(Generator& generator, const Shape& sample_shape = {}) const;

  /// The mean of each element of a draw. It is NaN where there is none.
  Tensor mean() const;
  /// The variance of each element of a draw.
  Tensor variance() const;
  /// Its square root.
  Tensor stddev() const;
  /// The entropy in nats, in the batch shape. It is zero where it is masked.
  Tensor entropy() const;

  /// The probability of `value` or less, which may lie outside the support.
  Tensor cdf(const Operand& value) const;
  /// Its logarithm, accurate in both tails. It is zero where it is masked.
  Tensor log_cdf(const Operand& value) const;
  /// The same for the probability of more than `value`.
  Tensor log_survival(const Operand& value) const;
  /// The least value whose cdf() reaches `probability`.
  Tensor icdf(const Operand& probability) const;

  /// The same distribution over a larger batch. Nothing is copied.
  Distribution expand(const Shape& batch_shape) const;
  /// The same with `sample_shape` before its batch axes.
  Distribution expand_by(const Shape& sample_shape) const;
  /// Counts the last `axes` batch axes as part of the event.
  Distribution to_event(int axes) const;
  /// Counts all batch axes as part of the event.
  Distribution to_event() const { return to_event(batch_.shape.rank() - batch_.joined); }

  /// Where the boolean `observed`, which broadcasts with the batch, is false, the log-probability
  /// and all its derivatives are exactly zero, whatever the value and the parameters hold there.
  /// It changes no draw, moment, cdf() or icdf() of valid parameters. Those of invalid ones are
  /// NaN; but for a category, which is an integer, an invalid parameter counts as all ones.
  Distribution mask(const Tensor& observed) const;
  /// Masks nothing or everything. With everything masked, nothing is evaluated or recorded.
  template <std::same_as<bool> Bool>
  Distribution mask(Bool observed) const {
    Distribution masked = *this;
    masked.batch_.is_all_masked = batch_.is_all_masked || !observed;
    return masked;
  }

  /// Turns validation off or on. When it is off, a value outside the support has log-probability
  /// `-inf`, and invalid parameters give NaN. They still throw where a matrix is factored, or a
  /// category is chosen.
  Distribution validate_args(bool validates) const;

  /// @cond
  explicit Distribution(detail::Batch batch) : batch_(std::move(batch)) {}
  const detail::Batch& batch() const noexcept { return batch_; }
  /// @endcond

 private:
  detail::Batch batch_;
};

/// The Kullback-Leibler divergence of `q` from `p`, which is zero where either is masked.
/// A pair that has no closed form here throws TypeError.
Tensor kl_divergence(const Distribution& p, const Distribution& q);

}  // namespace distributions
}  // namespace leangrad
