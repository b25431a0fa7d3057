#pragma once

#include "infer/model/run.hpp"

namespace leangrad::detail {

/// Stacks the latent, deterministic and observed sites of `count` runs of `model`. Before each,
/// `prepare` is given its number and its stage, and says where its latent values come from.
Samples stack_predictions(Generator& generator, std::int64_t count, const ModelCall& model,
                          const std::function<Run::Choose(std::int64_t, Stage&)>& prepare);

}  // namespace leangrad::detail
