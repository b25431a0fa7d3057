/// @file
/// Choices among categories, which lie along the last axis of a parameter.
#pragma once

#include "leangrad/distributions/distribution.hpp"

namespace leangrad::distributions {

/// One of the categories 0, 1, 2, ... Values may have any dtype; draws are i64.
///
/// It never draws a category of probability zero, and never expands its parameters.
class Categorical : public Distribution {
 public:
  /// With finite weights that are not negative, nor all zero. They need not sum to 1.
  explicit Categorical(const Tensor& probs);
  /// The same.
  static Categorical from_probs(const Tensor& probs) { return Categorical(probs); }
  /// With the logarithms of such weights.
  static Categorical from_logits(const Tensor& logits);

  /// The probability of each category.
  Tensor probs() const;
  /// Its logarithm.
  Tensor logits() const;

 protected:
  /// @cond
  explicit Categorical(detail::Batch batch) : Distribution(std::move(batch)) {}
  /// @endcond
};

/// The number of cut points that a Logistic draw exceeds.
class OrderedLogistic : public Categorical {
 public:
  /// With the finite centre of that draw, and cut points that never fall along their last axis.
  OrderedLogistic(const Operand& predictor, const Tensor& cutpoints);
};

/// How often each category comes up in `total_count` draws. A value must sum to that.
class Multinomial : public Distribution {
 public:
  /// With the weights of a Categorical.
  Multinomial(const Operand& total_count, const Tensor& probs);
  /// The same.
  static Multinomial from_probs(const Operand& total_count, const Tensor& probs) {
    return {total_count, probs};
  }
  /// With their logarithms.
  static Multinomial from_logits(const Operand& total_count, const Tensor& logits);

 private:
  explicit Multinomial(detail::Batch batch) : Distribution(std::move(batch)) {}
};

}  // namespace leangrad::distributions
