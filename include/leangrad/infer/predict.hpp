/// @file
/// Runs a model forward.
#pragma once

#include <cstdint>

#include "leangrad/infer/context.hpp"

namespace leangrad {

namespace detail {
infer::Trace trace_of(Generator& generator, const ModelCall& model);
infer::Samples predict_from_prior(Generator& generator, const ModelCall& model, std::int64_t count);
infer::Samples predict_from(Generator& generator, const ModelCall& model,
                            const infer::Samples& posterior);
}  // namespace detail

namespace infer {

/// The sites of one run, with latent variables from their priors.
template <class Model, class... Arguments>
Trace trace(Generator& generator, Model&& model, const Arguments&... arguments) {
  return detail::trace_of(generator, detail::bind_model(model, arguments...));
}

/// Draws of the latent, deterministic and observed sites from the prior, stacked on a first axis.
template <class Model, class... Arguments>
Samples predict(Generator& generator, Model&& model, std::int64_t num_samples,
                const Arguments&... arguments) {
  return detail::predict_from_prior(generator, detail::bind_model(model, arguments...),
                                    num_samples);
}

/// The same, once for each row of `posterior`, which gives some or all of the latent variables.
template <class Model, class... Arguments>
Samples predict(Generator& generator, Model&& model, const Samples& posterior,
                const Arguments&... arguments) {
  return detail::predict_from(generator, detail::bind_model(model, arguments...), posterior);
}

}  // namespace infer
}  // namespace leangrad
