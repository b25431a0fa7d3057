// The state of SVI, and its step.
#pragma once

#include <optional>

#include "infer/svi/elbo.hpp"

namespace leangrad::detail {

class Fit {
 public:
  Fit(std::shared_ptr<const UpdateRule> update, infer::SVIOptions chosen);

  /// The loss, a count of numbers that are not finite, and the next state, in which the tensors of
  /// an unused parameter are undefined. A state is those of all parameters, in order.
  std::vector<Tensor> advance(const std::vector<Tensor>& state, Generator& generator,
                              const ModelAndGuide& call) const;

  double step(Generator& generator, const ModelAndGuide& call, const CompiledStep& compiled);
  infer::LossAndGrads estimate(Generator& generator, const ModelAndGuide& call, bool with_grads);

  const Params& params() const noexcept { return params_; }
  void replace_params(Params params) noexcept;

  const std::shared_ptr<const UpdateRule> rule;
  const infer::SVIOptions options;
  std::int64_t steps = 0;
  bool is_just_loaded = false;  // If so, its parameters have yet to join the data.

 private:
  struct Estimate {
    Tensor loss;
    Samples gradients;
  };

  std::int64_t runs() const { return options.vectorize_particles ? 1 : options.num_particles; }
  Stage stage_for(Generator& generator, ParamStore& store) const;
  Estimate differentiate(ParamStore store, Generator& generator, const ModelAndGuide& call,
                         bool with_grads) const;
  template <class Runs>
  void run_uncompiled(const Generator& generator, const Runs& do_runs) const;
  template <class Runs>
  void with_open_store(const Generator& generator, const Runs& do_runs);
  void find_params(const Generator& generator, const ModelAndGuide& call);
  void find_batch_axes(const Generator& generator, const ModelAndGuide& call);
  void explain(const Generator& generator, const ModelAndGuide& call) const;
  void find_fault(Generator& generator, const ModelAndGuide& call) const;
  template <class Work>
  auto attempt(Generator& generator, const ModelAndGuide& call, const Work& work);

  Params params_;
  std::int64_t layout_ = 0;  // It changes whenever the names in `params_` may have.
  int most_batch_axes_ = 0;  // Of any site. Particles take the next.
  std::optional<std::uint64_t> measured_ranks_;  // Of the arguments for which that holds.
};

}  // namespace leangrad::detail
