// What has no closed form, found from the cdf or the log-probability alone.
#pragma once

#include "distributions/base/law.hpp"

namespace leangrad::detail {

Tensor icdf_by_bisection(const Batch& batch, const Held& probability);

/// The icdf of a discrete law, where a probability that is a cdf but for rounding counts as that.
Tensor icdf_of_counts(const Batch& batch, const Held& probability);

/// Counts along a new first axis, outside which a batch of univariate laws has no mass to speak of.
Tensor likely_counts(const Batch& given);

/// The log-probability of each count, which may lie outside the support. No axes are summed.
Tensor log_prob_of_counts(Batch batch, const Tensor& counts);

Tensor entropy_by_enumeration(const Batch& expanded);

}  // namespace leangrad::detail
