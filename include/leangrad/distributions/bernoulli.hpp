/// @file
/// The Bernoulli distribution.
#pragma once

#include "leangrad/distributions/distribution.hpp"

namespace leangrad::distributions {

/// A draw that is 1 or 0. Values may have any dtype; draws have that of the parameter.
class Bernoulli : public Distribution {
 public:
  /// With the probability of a 1, in [0, 1].
  explicit Bernoulli(const Operand& probs);

  /// With the probability of a 1, in [0, 1].
  static Bernoulli from_probs(const Operand& probs) { return Bernoulli(probs); }
  /// With the log-odds of a 1, which may be infinite. It is accurate far into both tails.
  static Bernoulli from_logits(const Operand& logits);

 private:
  using Distribution::Distribution;
};

}  // namespace leangrad::distributions
