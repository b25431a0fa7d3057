/// @file
/// Optimisers that take one step for each gradient.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "leangrad/core/tensor.hpp"

namespace leangrad {

namespace detail {

/// How one parameter moves. It is a pure function, so it can be compiled.
class UpdateRule {
 public:
  virtual ~UpdateRule() = default;

  virtual const char* name() const = 0;
  /// The names of the arrays that it keeps for each parameter, which start as zeros.
  virtual std::vector<const char*> slots() const = 0;
  /// The next `x`, and its next slots in place. `step` counts from 1, and has the dtype f64.
  virtual Tensor next(const Tensor& x, const Tensor& gradient, const Tensor& step,
                      std::span<Tensor> slots) const = 0;

  /// A parameter, then the number of its steps, then its slots.
  std::vector<Tensor> start(const Tensor& x) const;
  void advance(std::span<Tensor> state, const Tensor& gradient) const;
};

}  // namespace detail

namespace optim {

/// Any of the optimisers below. They add no state, so each can be stored as one of these.
class Optimizer {
 public:
  /// The parameters after one step down their gradients. One whose gradient is undefined stays.
  /// Every call must list the same parameters. If it throws, the optimiser is as it was.
  /// A tape that tracks the arguments differentiates the step, as it does any other operation.
  std::vector<Tensor> step(const std::vector<Tensor>& params, const std::vector<Tensor>& grads);

  /// @cond
  const std::shared_ptr<const detail::UpdateRule>& rule() const noexcept { return rule_; }

 protected:
  explicit Optimizer(std::shared_ptr<const detail::UpdateRule> rule) : rule_(std::move(rule)) {}
  /// @endcond

 private:
  std::shared_ptr<const detail::UpdateRule> rule_;
  std::vector<std::vector<Tensor>> states_;
};

/// The options of Adam.
struct AdamOptions {
  double learning_rate = 1e-3;                 ///< About the most that one step moves an element.
  std::array<double, 2> betas = {0.9, 0.999};  ///< The decay of the mean and of the mean square.
  double eps = 1e-8;                           ///< It is added to the root of the mean square.
  double weight_decay = 0;                     ///< The gradient gains this times the parameter.
};

/// Adam, as in PyTorch.
struct Adam : Optimizer {
  explicit Adam(const AdamOptions& options = {});  ///< A bad option throws DomainError.
};

/// The options of ClippedAdam.
struct ClippedAdamOptions {
  double learning_rate = 1e-3;                 ///< As for Adam.
  std::array<double, 2> betas = {0.9, 0.999};  ///< As for Adam.
  double eps = 1e-8;                           ///< As for Adam.
  double weight_decay = 0;                     ///< As for Adam.
  double clip_norm = 10;                       ///< The largest size of an element of the gradient.
  double lrd = 1;                              ///< Each step first multiplies the rate by this.
};

/// Adam with clipped gradients and a decaying rate, as in Pyro.
struct ClippedAdam : Optimizer {
  explicit ClippedAdam(const ClippedAdamOptions& options = {});  ///< Checks them as Adam does.
};

/// The options of SGD.
struct SGDOptions {
  double learning_rate = 1e-3;  ///< The step for a gradient of 1.
  double momentum = 0;          ///< The share of the last step that the next repeats.
  double weight_decay = 0;      ///< The gradient gains this times the parameter.
  bool nesterov = false;        ///< Whether it looks one step ahead.
};

/// Stochastic gradient descent, as in PyTorch.
struct SGD : Optimizer {
  explicit SGD(const SGDOptions& options = {});  ///< A bad option throws DomainError.
};

}  // namespace optim
}  // namespace leangrad
