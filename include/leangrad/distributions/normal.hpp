/// @file
/// The normal distribution.
#pragma once

#include "leangrad/distributions/distribution.hpp"

namespace leangrad::distributions {

/// The normal distribution.
class Normal : public Distribution {
 public:
  /// With the finite mean `loc` and the positive standard deviation `scale`.
  Normal(const Operand& loc, const Operand& scale);
};

}  // namespace leangrad::distributions
