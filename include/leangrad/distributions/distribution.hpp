/// @file
/// What every distribution can do. Shapes are Pyro's: sample_shape + batch_shape + event_shape.
#pragma once

#include <concepts>
#include <initializer_list>
#include <vector>

#include "leangrad/core/operand.hpp"
#include "leangrad/random/generator.hpp"

namespace leangrad {

namespace detail {

class Family;

/// A parameter that is a tensor, or else a number that has no dtype yet.
struct Parameter {
  Tensor tensor;
  Scalar number;
};

}  // namespace detail

/// Probability distributions.
namespace distributions {

/// A batch of distributions of one family. It is a cheap, immutable value.
///
/// Parameters and values are validated inside the kernel that uses them. What is invalid and not
/// masked throws DomainError, with its index and its value.
class Distribution {
 public:
  /// The axes along which draws are independent.
  Shape batch_shape() const;
  /// The axes of one draw.
  Shape event_shape() const;
  /// Whether rsample() works.
  bool has_rsample() const noexcept;

  /// The log-density or log-mass of `value`, in the shape sample_shape + batch_shape.
  Tensor log_prob(const Operand& value) const;
  /// The sum of log_prob(), in one kernel that stores none of its terms.
  Tensor log_prob_sum(const Operand& value) const;

  /// Untracked draws, in the shape sample_shape + batch_shape + event_shape.
  Tensor sample(Generator& generator, const Shape& sample_shape = {}) const;
  /// The same draws as sample(), differentiable in the parameters.
  Tensor rsample(Generator& generator, const Shape& sample_shape = {}) const;

  /// The same distribution over a larger batch. Nothing is copied.
  Distribution expand(const Shape& batch_shape) const;
  /// Counts the last `axes` batch axes as part of the event.
  Distribution to_event(int axes) const;
  /// Counts all batch axes as part of the event.
  Distribution to_event() const { return to_event(shape_.rank() - event_rank_); }

  /// Where the boolean `observed`, which broadcasts with the batch, is false, the log-probability
  /// and all its derivatives are exactly zero, whatever the value and the parameters hold there.
  Distribution mask(const Tensor& observed) const;
  /// Masks nothing or everything. With everything masked, nothing is evaluated or recorded.
  template <std::same_as<bool> Bool>
  Distribution mask(Bool observed) const {
    Distribution masked = *this;
    masked.is_all_masked_ = is_all_masked_ || !observed;
    return masked;
  }

 protected:
  /// @cond
  Distribution(const detail::Family& family, std::initializer_list<Operand> parameters);
  /// @endcond

 private:
  Tensor score(const Operand& value, bool summed) const;
  Tensor draw(Generator& generator, const Shape& sample_shape, bool tracked) const;

  const detail::Family* family_;
  std::vector<detail::Parameter> parameters_;
  Shape shape_;  // The batch, then the event.
  int event_rank_ = 0;
  Tensor mask_;  // It broadcasts to shape_. Undefined means that all is observed.
  bool is_all_masked_ = false;
};

}  // namespace distributions
}  // namespace leangrad
