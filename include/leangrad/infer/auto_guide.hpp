/// @file
/// Guides that are made from their model.
#pragma once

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

void run_auto_guide(infer::Context& c, const ModelCall& model,
                    const infer::AutoGuideOptions& options, bool is_coupled);

}  // namespace detail

namespace infer {

/// Independent normal distributions on the unconstrained coordinates of every latent site.
/// Site `z` has the parameters `z.loc` and `z.scale`, with all the members of its plates.
template <class Model>
class AutoNormal {
 public:
  /// It keeps a copy of the model, which it runs to find the sites.
  explicit AutoNormal(Model model, AutoGuideOptions options = {})
      : model_(std::move(model)), options_(std::move(options)) {}

  /// The guide.
  template <class... Arguments>
  void operator()(Context& c, const Arguments&... arguments) {
    detail::run_auto_guide(c, detail::bind_model(model_, arguments...), options_, false);
  }

 private:
  Model model_;
  AutoGuideOptions options_;
};

/// One normal distribution, with a full covariance, on all those coordinates. A site also has
/// `z.coupling`: its rows of the Cholesky factor, over its scale. No latent site may be subsampled.
template <class Model>
class AutoMultivariateNormal {
 public:
  /// It keeps a copy of the model, which it runs to find the sites.
  explicit AutoMultivariateNormal(Model model, AutoGuideOptions options = {})
      : model_(std::move(model)), options_(std::move(options)) {}

  /// The guide.
  template <class... Arguments>
  void operator()(Context& c, const Arguments&... arguments) {
    detail::run_auto_guide(c, detail::bind_model(model_, arguments...), options_, true);
  }

 private:
  Model model_;
  AutoGuideOptions options_;
};

}  // namespace infer
}  // namespace leangrad
