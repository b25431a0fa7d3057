// What other laws may ask about a TransformedDistribution.
#pragma once

#include <optional>
#include <utility>

#include "distributions/base/law.hpp"

namespace leangrad::detail {

/// The bases of two batches of one shape, if both are images under one transform.
std::optional<std::pair<Distribution, Distribution>> bases_under_one_transform(const Batch& p,
                                                                               const Batch& q);

}  // namespace leangrad::detail
