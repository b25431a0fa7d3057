/// @file
/// The No-U-Turn sampler.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "leangrad/infer/draws.hpp"
#include "leangrad/infer/monitor.hpp"
#include "leangrad/infer/unconstrained_model.hpp"
#include "leangrad/scalar/derivatives.hpp"

namespace leangrad {

namespace detail {

/// Returns a log-density at `x`, and writes its gradient.
using HostDensity = std::function<double(std::span<const double> x, std::span<double> gradient)>;

}  // namespace detail

namespace infer {

/// How NUTS runs.
struct NUTSOptions {
  std::int64_t num_samples = 1000;   ///< The draws that each chain keeps.
  std::int64_t warmup_steps = 1000;  ///< Those before them, which adapt it.
  int num_chains = 4;                ///< The draws do not depend on how many threads run them.
  bool full_mass = false;            ///< Whether the mass matrix is dense, or else diagonal.
  double target_accept_prob = 0.8;   ///< A higher one takes smaller steps.
  int max_tree_depth = 10;           ///< A trajectory has under 2 to this power steps.
  double step_size = 1;              ///< Where its adaptation starts.
  bool adapt_step_size = true;       ///< Whether the warm-up tunes the step size.
  bool adapt_mass_matrix = true;     ///< Whether it estimates the mass matrix.
  Samples init_values = {};          ///< Where some latent sites of a model start.
  /// Other coordinates start up to this far from their centre. Unset: 2 for a model, and 0 around
  /// the start of a density.
  std::optional<double> init_radius = std::nullopt;
  bool compile = true;          ///< Whether tensor code is compiled, if compile() can take it.
  bool parallel_chains = true;  ///< Whether chains run on threads. Over MPI they never do.
  Monitor monitor = {};         ///< Who follows it.
};

/// Multinomial NUTS, with Stan's adaptation of the step size and the mass matrix.
///
/// A DomainError or a LinalgError at a proposal rejects it, and is counted. Any other exception
/// ends the run, and leaves the generator as it was.
class NUTS {
 public:
  /// A bad option throws DomainError.
  explicit NUTS(NUTSOptions options = {});

  /// Samples the latent sites of a model. See UnconstrainedModel.
  template <class Model, class... Arguments>
  Draws run(Generator& generator, Model&& model, const Arguments&... arguments) const {
    return run_model(generator, detail::bind_model(model, arguments...));
  }

  /// Samples from the log-density of a tensor with the shape and dtype of `start`.
  template <class F>
  Draws run_density(Generator& generator, const F& log_density, const Tensor& start) const {
    return run_tensor(generator, std::cref(log_density), start);
  }

  /// The same for scalar code, which gets a container of Real, as from gradient().
  template <class F, detail::Container X>
  Draws run_density(Generator& generator, const F& log_density, const X& start) const {
    const auto evaluate = [&](std::span<const double> x, std::span<double> slopes) {
      return gradient(log_density, detail::shaped_like(start, x.data()), slopes);
    };
    const auto [rows, columns] = detail::matrix_size(start);
    const Shape shape =
        detail::AdapterOf<X>::rank == 1 ? Shape(rows * columns) : Shape(rows, columns);
    return run_host(generator, evaluate, tensor(detail::flattened<double>(start), shape));
  }

 private:
  Draws run_model(Generator& generator, const detail::ModelCall& call) const;
  Draws run_tensor(Generator& generator, const std::function<Tensor(const Tensor&)>& log_density,
                   const Tensor& start) const;
  Draws run_host(Generator& generator, const detail::HostDensity& density,
                 const Tensor& start) const;

  NUTSOptions options_;
};

}  // namespace infer
}  // namespace leangrad
