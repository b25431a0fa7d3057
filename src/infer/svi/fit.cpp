#include "infer/svi/fit.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/run/within_budget.hpp"
#include "leangrad/autodiff/tape.hpp"
#include "leangrad/ops/fuse.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad::detail {
namespace {

constexpr const char* svi_name = "SVI";

Tensor count_not_finite(const Tensor& x) {
  const auto flags = fuse([](Expr each) { return where(isfinite(each), 0, 1); }, "isfinite");
  return flags.sum(x);
}

Tensor count_not_finite(const Param& param) {
  Total count;
  for (const Tensor& each : param.state) count += count_not_finite(each);
  const distributions::Transform transform = biject_to(param.constraint);
  if (!transform.chain().links.empty()) count += count_not_finite(transform(param.state[0]));
  return count.value();
}

std::vector<Tensor> state_of(const Params& params) {
  std::vector<Tensor> state;
  for (const auto& [name, param] : params)
    state.insert(state.end(), param.state.begin(), param.state.end());
  return state;
}

Generator generator_at(std::uint64_t seed, const Generator& like) {
  Generator made(seed, {like.dtype(), like.device()});
  made.discard(like.calls());
  return made;
}

}  // namespace

Fit::Fit(std::shared_ptr<const UpdateRule> update, infer::SVIOptions chosen)
    : rule(std::move(update)), options(std::move(chosen)) {
  if (options.num_particles < 1)
    fail<DomainError>(svi_name, "num_particles must be at least 1, got ", options.num_particles);
}

void Fit::replace_params(Params params) noexcept {
  params_ = std::move(params);
  ++layout_;
}

Stage Fit::stage_for(Generator& generator, ParamStore& store) const {
  Stage stage{&generator, &store};
  if (!options.vectorize_particles) return stage;

  const std::int64_t count = options.num_particles;
  stage.particles = std::make_shared<const Enclosure>(
      Enclosure{.plate = PlateFrame{"_particles", count, count, -1 - most_batch_axes_}});
  return stage;
}

// Each particle has a tape of its own, so many take no more memory than one.
Fit::Estimate Fit::differentiate(ParamStore store, Generator& generator, const ModelAndGuide& call,
                                 bool with_grads) const {
  const double share = -1 / static_cast<double>(options.num_particles);
  Total loss;
  std::map<std::string, Total> gradients;
  for (std::int64_t run = 0; run < runs(); ++run) {
    Tape tape;
    for (auto& [name, param] : store.params) {
      if (with_grads) param.state[0] = tape.watch(param.state[0]);
    }
    std::map<std::string, Tensor> used;
    const auto [value, surrogate] = [&] {
      Stage stage = stage_for(generator, store);
      const Particle particle = run_particle(stage, call);
      for (const auto& [name, param] : store.params) {
        for (const Site* site : {particle.guide.find(name), particle.model.find(name)}) {
          if (site != nullptr && site->kind == Site::Kind::param) used[name] = param.state[0];
        }
      }
      return elbo_of(particle);
    }();
    loss += share * value;
    if (!with_grads) continue;
    std::vector<Tensor> sources;
    sources.reserve(used.size());
    for (const auto& each : used) sources.push_back(each.second);
    std::vector<Tensor> found = tape.gradient(share * surrogate, sources);
    auto next = found.begin();
    for (const auto& each : used) gradients[each.first] += std::move(*next++);
  }
  Estimate made{loss.value(), {}};
  for (const auto& [name, total] : gradients) made.gradients[name] = untracked(total.value());
  return made;
}

std::vector<Tensor> Fit::advance(const std::vector<Tensor>& state, Generator& generator,
                                 const ModelAndGuide& call) const {
  ParamStore store{params_};
  auto given = state.begin();
  for (auto& [name, param] : store.params) {
    for (Tensor& each : param.state) each = *given++;
  }
  auto [loss, gradients] = differentiate(store, generator, call, true);

  std::vector<Tensor> results{loss, {}};
  Tensor faults = count_not_finite(loss);
  for (auto& [name, param] : store.params) {
    const auto gradient = gradients.extract(name);
    if (gradient) {
      rule->advance(param.state, gradient.mapped());
      faults = faults + count_not_finite(gradient.mapped()) + count_not_finite(param);
    }
    for (const Tensor& each : param.state) results.push_back(gradient ? each : Tensor());
  }
  results[1] = faults;
  return results;
}

// The runs that are no plan keep to the budget too. They draw from a copy of the generator.
template <class Runs>
void Fit::run_uncompiled(const Generator& generator, const Runs& do_runs) const {
  run_within_budget(options.budget_bytes, [&] {
    Generator copy = generator_at(generator.seed(), generator);
    do_runs(copy);
  });
}

// Does some runs that may add parameters, with the draws that a step would make.
template <class Runs>
void Fit::with_open_store(const Generator& generator, const Runs& do_runs) {
  ParamStore store;
  run_uncompiled(generator, [&](Generator& copy) {
    store = {params_, generator_at(~generator.seed(), generator)};
    do_runs(copy, store);
  });
  if (store.params.size() == params_.size()) return;
  for (auto& [name, param] : store.params) {
    if (param.state.size() == 1) param.state = rule->start(param.state[0]);
  }
  replace_params(std::move(store.params));
}

void Fit::find_params(const Generator& generator, const ModelAndGuide& call) {
  with_open_store(generator, [&](Generator& copy, ParamStore& store) {
    for (std::int64_t run = 0; run < runs(); ++run) {
      Stage stage = stage_for(copy, store);
      run_particle(stage, call);
    }
    if (store.params.size() == params_.size())
      fail<ModelError>(svi_name, "the same draws must lead to the same parameters in every run");
  });
}

void Fit::find_batch_axes(const Generator& generator, const ModelAndGuide& call) {
  with_open_store(generator, [&](Generator& copy, ParamStore& store) {
    Stage stage{&copy, &store};
    const Particle alone = run_particle(stage, call);
    most_batch_axes_ = 0;
    for (const infer::Trace* trace : {&alone.guide, &alone.model}) {
      for (const Site& site : trace->sites())
        most_batch_axes_ = std::max(most_batch_axes_, site.fn.batch_shape().rank());
    }
    measured_ranks_ = call.ranks;
  });
}

// Throws for the site or the parameter that is at fault. A plan knows neither.
void Fit::explain(const Generator& generator, const ModelAndGuide& call) const {
  run_uncompiled(generator, [&](Generator& copy) { find_fault(copy, call); });
}

void Fit::find_fault(Generator& generator, const ModelAndGuide& call) const {
  Generator again = generator;
  ParamStore store{params_};
  for (std::int64_t run = 0; run < runs(); ++run) {
    Stage stage = stage_for(again, store);
    require_finite_terms(run_particle(stage, call));
  }
  for (const auto& [name, gradient] : differentiate(store, generator, call, true).gradients) {
    if (count_not_finite(gradient).item() > 0)
      fail<DomainError>(site_label(name), "its gradient must be finite");
    Param moved = params_.at(name);
    rule->advance(moved.state, gradient);
    if (count_not_finite(moved).item() > 0)
      fail<DomainError>(site_label(name),
                        "its update overflows, from too large a gradient or learning rate");
  }
}

// Runs `work` on a copy of the generator until it knows every parameter. Only success changes any.
template <class Work>
auto Fit::attempt(Generator& generator, const ModelAndGuide& call, const Work& work) {
  if (current_script() != 0)
    fail<TapeError>(svi_name, "a compiled function must not call it; use its option `compile`");
  const DeviceScope scope(device_for(generator, call.model));
  if (is_just_loaded) replace_params(moved_to(params_, default_device()));
  is_just_loaded = false;
  std::optional<Params> before;
  try {
    if (options.vectorize_particles && measured_ranks_ != call.ranks) {
      before = params_;
      find_batch_axes(generator, call);
    }
    for (;;) {
      Generator advanced = generator;
      try {
        auto result = work(advanced);
        generator = advanced;
        return result;
      } catch (const UnknownParam&) {
        if (!before) before = params_;
      }
      find_params(generator, call);
    }
  } catch (...) {
    if (before) {
      replace_params(std::move(*before));
      measured_ranks_.reset();
    }
    throw;
  }
}

double Fit::step(Generator& generator, const ModelAndGuide& call, const CompiledStep& compiled) {
  const bool compiles = options.compile || options.budget_bytes != no_memory_limit;
  if (compiles && !compiled) {
    fail<TypeError>(
        svi_name,
        "a compiled step takes only tensors, vectors of them and numbers; let the model "
        "capture anything else");
  }
  const auto replay = [&](Generator& advanced) {
    try {
      return compiled(state_of(params_), layout_, advanced);
    } catch (const Error& error) {
      if (depends_on_values(error)) explain(generator, call);
      throw;
    }
  };
  const auto [loss, next] = attempt(generator, call, [&](Generator& advanced) {
    std::vector<Tensor> results =
        compiles ? replay(advanced) : advance(state_of(params_), advanced, call);
    if (results[1].item() > 0) {
      explain(generator, call);
      fail<DomainError>(svi_name, "the loss must be finite, got ", results[0].item());
    }
    return std::pair(results[0].item(), std::move(results));
  });

  auto moved = next.begin() + 2;
  for (auto& [name, param] : params_) {
    for (Tensor& each : param.state) {
      if (moved->defined()) each = untracked(*moved);
      ++moved;
    }
  }
  ++steps;
  return loss;
}

infer::LossAndGrads Fit::estimate(Generator& generator, const ModelAndGuide& call,
                                  bool with_grads) {
  return attempt(generator, call, [&](Generator& advanced) {
    Estimate found;
    run_uncompiled(advanced, [&](Generator& copy) {
      found = differentiate({params_}, copy, call, with_grads);
      advanced.discard(copy.calls() - advanced.calls());
    });
    const double loss = found.loss.item();
    if (!std::isfinite(loss)) explain(generator, call);
    return infer::LossAndGrads{loss, std::move(found.gradients)};
  });
}

}  // namespace leangrad::detail
