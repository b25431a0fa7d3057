#include "leangrad/optim/optimizer.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "core/non_finite.hpp"
#include "leangrad/core/creation.hpp"
#include "leangrad/core/symbolic.hpp"
#include "leangrad/ops/arithmetic.hpp"
#include "leangrad/ops/exponential.hpp"
#include "leangrad/ops/fuse.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/reduce.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad {

using namespace detail;

std::vector<Tensor> UpdateRule::start(const Tensor& x) const {
  std::vector state{x, scalar(0.0, {.device = x.device()})};
  state.resize(2 + slots().size(), zeros_like(x));
  return state;
}

void UpdateRule::advance(std::span<Tensor> state, const Tensor& gradient) const {
  state[1] = state[1] + 1;
  state[0] = next(state[0], cast(gradient, state[0].dtype()), state[1], state.subspan(2));
}

namespace optim {
namespace {

void require_in(const char* name, const char* option, double value, double end) {
  if (!(value >= 0 && value < end))
    fail<DomainError>(name, option, " must be in [0, ", end, "), got ", value);
}

class AdamRule final : public UpdateRule {
 public:
  AdamRule(const ClippedAdamOptions& options, bool is_clipped)
      : options_(options), is_clipped_(is_clipped) {
    require_in(name(), "learning_rate", options.learning_rate, infinity);
    for (const double beta : options.betas) require_in(name(), "each of betas", beta, 1);
    require_in(name(), "eps", options.eps, infinity);
    require_in(name(), "weight_decay", options.weight_decay, infinity);
    if (!(options.clip_norm > 0))
      fail<DomainError>(name(), "clip_norm must be positive, got ", options.clip_norm);
    if (!(options.lrd > 0 && options.lrd <= 1))
      fail<DomainError>(name(), "lrd must be in (0, 1], got ", options.lrd);
  }

  const char* name() const override { return is_clipped_ ? "ClippedAdam" : "Adam"; }
  std::vector<const char*> slots() const override { return {"exp_avg", "exp_avg_sq"}; }

  Tensor next(const Tensor& x, const Tensor& gradient, const Tensor& step,
              std::span<Tensor> slots) const override {
    // 1 - beta^step, the weight that an average has gained.
    const auto weight = [&](double beta) { return -expm1(step * std::log(beta)); };
    const Tensor root = sqrt(weight(options_.betas[1]));
    const Tensor rate = options_.learning_rate * exp(step * std::log(options_.lrd)) * root /
                        weight(options_.betas[0]);
    // Pyro adds eps before it corrects the bias, and PyTorch after.
    const Tensor eps =
        is_clipped_ ? scalar(options_.eps, {.device = x.device()}) : options_.eps * root;

    const auto update = [&](Expr value, Expr slope, Expr mean, Expr square, Expr size, Expr least) {
      const auto& [first, second] = options_.betas;
      if (is_clipped_) slope = clamp(slope, -options_.clip_norm, options_.clip_norm);
      if (options_.weight_decay > 0) slope = slope + options_.weight_decay * value;
      mean = first * mean + (1 - first) * slope;
      square = second * square + (1 - second) * slope * slope;
      return std::array{value - size * mean / (sqrt(square) + least), mean, square};
    };
    const auto moved = fuse(update, name())(x, gradient, slots[0], slots[1], cast(rate, x.dtype()),
                                            cast(eps, x.dtype()));
    slots[0] = moved[1];
    slots[1] = moved[2];
    return moved[0];
  }

 private:
  ClippedAdamOptions options_;
  bool is_clipped_;
};

class SGDRule final : public UpdateRule {
 public:
  explicit SGDRule(const SGDOptions& options) : options_(options) {
    require_in(name(), "learning_rate", options.learning_rate, infinity);
    require_in(name(), "momentum", options.momentum, 1);
    require_in(name(), "weight_decay", options.weight_decay, infinity);
  }

  const char* name() const override { return "SGD"; }
  std::vector<const char*> slots() const override {
    if (options_.momentum == 0) return {};
    return {"momentum_buffer"};
  }

  Tensor next(const Tensor& x, const Tensor& gradient, const Tensor& /*step*/,
              std::span<Tensor> slots) const override {
    Tensor slope = options_.weight_decay > 0 ? gradient + options_.weight_decay * x : gradient;
    if (!slots.empty()) {
      slots[0] = options_.momentum * slots[0] + slope;
      slope = options_.nesterov ? slope + options_.momentum * slots[0] : slots[0];
    }
    return x - options_.learning_rate * std::move(slope);
  }

 private:
  SGDOptions options_;
};

}  // namespace

std::vector<Tensor> Optimizer::step(const std::vector<Tensor>& params,
                                    const std::vector<Tensor>& grads) try {
  const char* name = rule_->name();
  if (current_script() != 0)
    fail<TapeError>(name, "step changes the optimiser, so a compiled function must not call it");
  const std::size_t count = states_.empty() ? params.size() : states_.size();
  if (params.size() != count || grads.size() != count) {
    fail<ShapeError>(name, "it needs ", count, " parameters and as many gradients, got ",
                     params.size(), " and ", grads.size());
  }
  std::vector<std::vector<Tensor>> states = states_;
  std::vector<Tensor> moved;
  for (std::size_t i = 0; i < count; ++i) {
    const Tensor& x = params[i];
    if (!is_floating_point(view_of(name, x).dtype))
      fail<TypeError>(name, "parameter ", i, " must be f32 or f64, got ", x.dtype());
    if (i == states.size()) states.push_back(rule_->start(x));
    for (const Tensor& other : {grads[i], states[i].size() > 2 ? states[i][2] : x}) {
      if (other.defined() && other.shape() != x.shape()) {
        fail<ShapeError>(name, "parameter ", i, " must keep the shape of its gradient, got ",
                         x.shape(), " and ", other.shape());
      }
    }
    for (Tensor& slot : std::span(states[i]).subspan(2)) slot = cast(slot, x.dtype());
    states[i][0] = x;
    if (grads[i].defined()) {
      if (!all(isfinite(grads[i])).item<bool>())
        fail<DomainError>(name, "gradient ", i, " must be finite");
      rule_->advance(states[i], grads[i]);
      for (const Tensor& each : states[i]) {
        if (!all(isfinite(each)).item<bool>())
          fail<DomainError>(name, "the update of parameter ", i, " must be finite");
      }
    }
    moved.push_back(std::move(states[i][0]));
  }
  states_ = std::move(states);
  return moved;
} catch (const std::bad_alloc&) {
  throw_out_of_memory(rule_->name());
}

void Optimizer::step_in_place(const TreeRef& params, const TreeRef& grads) {
  const std::vector<Tensor> slopes =
      leaves_matching(rule_->name(), "the gradient must be like the parameters", grads, params);
  replace_variables(params, step(variables_of(params), slopes));
}

Adam::Adam(const AdamOptions& options)
    : Optimizer(std::make_shared<AdamRule>(ClippedAdamOptions{options.learning_rate, options.betas,
                                                              options.eps, options.weight_decay},
                                           false)) {}

ClippedAdam::ClippedAdam(const ClippedAdamOptions& options)
    : Optimizer(std::make_shared<AdamRule>(options, true)) {}

SGD::SGD(const SGDOptions& options) : Optimizer(std::make_shared<SGDRule>(options)) {}

}  // namespace optim
}  // namespace leangrad
