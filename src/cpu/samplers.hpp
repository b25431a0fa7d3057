// The samplers that are not pointwise functions of noise. Backend gives their meaning.
#pragma once

#include "kernel/backend.hpp"

namespace leangrad::detail {

void sample_by_rejection(Sampler sampler, RandomStream stream, const View& a, const View& b,
                         const View& out);

void search_totals(const View& totals, const View& shares);

}  // namespace leangrad::detail
