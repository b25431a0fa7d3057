/// @file
/// Stochastic variational inference.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/infer/context.hpp"
#include "leangrad/infer/monitor.hpp"
#include "leangrad/optim/optimizer.hpp"
#include "leangrad/transforms/compile.hpp"

namespace leangrad {

namespace infer {

/// How SVI estimates the ELBO, and runs.
struct SVIOptions {
  /// Whether the whole step, with its update, is one plan. The rules of compile() then apply.
  bool compile = false;
  /// How many draws of the guide each step averages.
  std::int64_t num_particles = 1;
  /// Whether they are one run, on a plate outside all others. The model must then broadcast.
  bool vectorize_particles = false;
  /// Who follows SVI::run() and SVI::run_batches().
  Monitor monitor = {};
};

/// An estimate of the negative ELBO, with its gradients.
struct LossAndGrads {
  double loss;    ///< The estimate.
  Samples grads;  ///< For the unconstrained values of the parameters that it used.
};

}  // namespace infer

namespace detail {

class Fit;

struct ModelAndGuide {
  ModelCall model, guide;
  std::uint64_t ranks = 0;  // A hash of those of the arguments.

  template <class T>
  void note(const T& argument) {
    if constexpr (TensorArgument<T>) {
      for (const Tensor& x : tree_leaves(argument))
        ranks = 31 * ranks + (x.defined() ? x.dim() + 1 : 0);
    }
  }
};

/// Takes the parameters with the optimiser's arrays, and a number that changes with their names.
using CompiledStep =
    std::function<std::vector<Tensor>(const std::vector<Tensor>&, std::int64_t, Generator&)>;

std::vector<Tensor> advance_fit(const Fit& fit, const std::vector<Tensor>& state,
                                Generator& generator, const ModelAndGuide& call);

template <class T>
concept CompiledArgument = TensorArgument<T> || Number<T> || std::is_enum_v<T>;

}  // namespace detail

namespace infer {

/// What every SVI has, whatever its model and guide: the parameters and the optimiser's state.
class SVIState {
 public:
  /// A parameter's value, in its constrained set. An unknown name throws ModelError.
  Tensor param(std::string_view name) const;
  /// All of them.
  Samples params() const;
  /// How many steps have been taken, with those before load().
  std::int64_t steps() const noexcept;

  /// Writes this state and the generator as a safetensors file. If it throws, an old file is whole.
  void save(const std::string& path, const Generator& generator) const;
  /// Reads both back, so that the next steps give the same bits. The optimiser must be of the same
  /// kind, but keeps its own options. If it throws FileError, nothing has changed.
  void load(const std::string& path, Generator& generator);

  /// @cond
  SVIState(SVIState&& other) noexcept;
  SVIState& operator=(SVIState&& other) noexcept;
  ~SVIState();

 protected:
  SVIState(const optim::Optimizer& optimizer, const SVIOptions& options);

  double take_step(Generator& generator, const detail::ModelAndGuide& call,
                   const detail::CompiledStep& compiled);
  std::vector<double> repeat(std::int64_t count, const std::function<double()>& step) const;
  LossAndGrads estimate(Generator& generator, const detail::ModelAndGuide& call, bool with_grads);
  Samples draw(Generator& generator, std::int64_t count, const detail::ModelAndGuide& call) const;

  std::unique_ptr<detail::Fit> fit_;
  /// @endcond
};

/// Fits the parameters of a model and a guide, by stochastic gradients of the trace ELBO.
///
/// Both take a Context and then the arguments of step(). A guide's site that has no rsample() gets
/// a score-function gradient.
template <class Model, class Guide>
class SVI : public SVIState {
 public:
  /// It keeps copies of all four. A bad option throws DomainError.
  SVI(Model model, Guide guide, const optim::Optimizer& optimizer, const SVIOptions& options = {})
      : SVIState(optimizer, options),
        functions_(new Functions{std::move(model), std::move(guide)}),
        compiled_(Advance{fit_.get(), functions_.get()}, {}) {}

  /// Takes one step, and returns the loss before it. If it throws, as it does for a loss or a
  /// gradient that is not finite, the parameters and the generator are as they were.
  template <class... Arguments>
  double step(Generator& generator, const Arguments&... arguments) {
    if constexpr ((detail::CompiledArgument<Arguments> && ...)) {
      const auto replay = [&](const std::vector<Tensor>& state, std::int64_t layout, Generator& g) {
        return compiled_(state, layout, g, arguments...);
      };
      return take_step(generator, bind(arguments...), std::cref(replay));
    } else {
      return take_step(generator, bind(arguments...), nullptr);
    }
  }

  /// Takes many steps under the Monitor, and returns their losses.
  template <class... Arguments>
  std::vector<double> run(Generator& generator, std::int64_t num_steps,
                          const Arguments&... arguments) {
    return repeat(num_steps, [&] { return step(generator, arguments...); });
  }

  /// The same, with `batch_of(steps())` for the argument of each, or for a `std::tuple` of them.
  template <class BatchOf>
  std::vector<double> run_batches(Generator& generator, std::int64_t num_steps,
                                  BatchOf&& batch_of) {
    return repeat(num_steps, [&] {
      const auto batch = batch_of(steps());
      if constexpr (requires { std::tuple_size<decltype(batch)>::value; }) {
        return std::apply([&](const auto&... each) { return step(generator, each...); }, batch);
      } else {
        return step(generator, batch);
      }
    });
  }

  /// The loss, without a step.
  template <class... Arguments>
  double evaluate_loss(Generator& generator, const Arguments&... arguments) {
    return estimate(generator, bind(arguments...), false).loss;
  }

  /// The same with the gradients that a step would follow.
  template <class... Arguments>
  LossAndGrads loss_and_grads(Generator& generator, const Arguments&... arguments) {
    return estimate(generator, bind(arguments...), true);
  }

  /// Draws of the model's sites, as from infer::predict(), with the latent variables that the guide
  /// has.
  template <class... Arguments>
  Samples predict(Generator& generator, std::int64_t num_samples, const Arguments&... arguments) {
    return draw(generator, num_samples, bind(arguments...));
  }

  /// The counts of the compiled step's cache.
  CacheStats stats() const { return compiled_.stats(); }

 private:
  struct Functions {
    Model model;
    Guide guide;

    template <class... Arguments>
    detail::ModelAndGuide bind(const Arguments&... arguments) {
      detail::ModelAndGuide call{detail::bind_model(model, arguments...),
                                 detail::bind_model(guide, arguments...)};
      (call.note(arguments), ...);
      return call;
    }
  };

  struct Advance {
    const detail::Fit* fit;
    Functions* functions;

    template <class... Arguments>
    std::vector<Tensor> operator()(const std::vector<Tensor>& state, std::int64_t /*layout*/,
                                   Generator& generator, const Arguments&... arguments) const {
      return detail::advance_fit(*fit, state, generator, functions->bind(arguments...));
    }
  };

  template <class... Arguments>
  detail::ModelAndGuide bind(const Arguments&... arguments) const {
    return functions_ != nullptr ? functions_->bind(arguments...) : detail::ModelAndGuide();
  }

  std::unique_ptr<Functions> functions_;
  Compiled<Advance> compiled_;
};

}  // namespace infer
}  // namespace leangrad
