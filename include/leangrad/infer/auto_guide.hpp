/// @file
/// Guides that are made from their model.
#pragma once

#include <cstdint>
#include <utility>

#include "leangrad/infer/context.hpp"

namespace leangrad {

namespace infer {

/// Where an automatic guide starts.
struct AutoGuideOptions {
  Samples init_values = {};  ///< Values of latent sites. The rest start at 0, unconstrained.
  double init_scale = 0.1;   ///< The standard deviation, unconstrained.
};

}  // namespace infer

namespace detail {

enum class Covariance : std::uint8_t { zero, diagonal, full };

void run_auto_guide(infer::Context& c, const ModelCall& model,
                    const infer::AutoGuideOptions& options, Covariance covariance);

template <class Model>
struct GuideFromModel {
  template <class... Arguments>
  void operator()(infer::Context& c, const Arguments&... arguments) {
    run_auto_guide(c, bind_model(model, arguments...), options, covariance);
  }

  Model model;
  infer::AutoGuideOptions options;
  Covariance covariance;
};

}  // namespace detail

namespace infer {

/// Independent normal distributions on the unconstrained coordinates of every latent site.
/// Site `z` has the parameters `z.loc` and `z.scale`, with all the members of its plates.
template <class Model>
struct AutoNormal : detail::GuideFromModel<Model> {
  /// It keeps a copy of the model, which it runs to find the sites.
  explicit AutoNormal(Model of, AutoGuideOptions chosen = {})
      : detail::GuideFromModel<Model>{std::move(of), std::move(chosen),
                                      detail::Covariance::diagonal} {}
};

/// Pyro's other name for the same.
template <class Model>
struct AutoDiagonalNormal : AutoNormal<Model> {
  /// See AutoNormal.
  explicit AutoDiagonalNormal(Model of, AutoGuideOptions chosen = {})
      : AutoNormal<Model>(std::move(of), std::move(chosen)) {}
};

/// One normal distribution, with a full covariance, on all those coordinates. A site also has
/// `z.coupling`: its rows of the Cholesky factor, over its scale. No latent site may be subsampled.
template <class Model>
struct AutoMultivariateNormal : detail::GuideFromModel<Model> {
  /// See AutoNormal.
  explicit AutoMultivariateNormal(Model of, AutoGuideOptions chosen = {})
      : detail::GuideFromModel<Model>{std::move(of), std::move(chosen), detail::Covariance::full} {}
};

/// One point, which SVI takes to the mode of the posterior. A site has only `z.loc`.
template <class Model>
struct AutoDelta : detail::GuideFromModel<Model> {
  /// See AutoNormal.
  explicit AutoDelta(Model of, AutoGuideOptions chosen = {})
      : detail::GuideFromModel<Model>{std::move(of), std::move(chosen), detail::Covariance::zero} {}
};

}  // namespace infer
}  // namespace leangrad
