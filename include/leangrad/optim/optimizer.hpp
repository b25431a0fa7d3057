/// @file
/// Optimisers that take one step for each gradient.
///
/// @code
/// lg::optim::Adam adam({.learning_rate = 1e-2});
/// for (int i = 0; i < 1000; ++i) net = adam.step(net, lg::grad(loss)(net, x));
/// @endcode
#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "leangrad/core/tensor.hpp"
#include "leangrad/core/tree.hpp"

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
  /// The parameters after one step down their gradients. If it throws, the optimiser is as it was.
  /// A tape that tracks the arguments differentiates the step, as it does any other operation.
  /// @param params The same parameters in every call, as the last step returned them.
  /// @param grads One for each, of its shape. A parameter whose gradient is undefined stays.
  /// @throws ShapeError if the counts or shapes differ from each other, or from the last step's.
  /// @throws TypeError if a parameter is not `f32` or `f64`.
  /// @throws DomainError if a gradient or an update is not finite.
  /// @throws TapeError inside a compiled function, since a step changes the optimiser.
  std::vector<Tensor> step(const std::vector<Tensor>& params, const std::vector<Tensor>& grads);

  /// The same for a struct or any other Tree. In a struct, all but the listed floating-point
  /// tensors stays as it is.
  /// @param params The parameters.
  /// @param grads Their gradient, as from grad().
  /// @throws ShapeError if the two differ in structure or shapes. It says where.
  template <Tree T>
  T step(const T& params, const T& grads) try {
    T moved = params;
    step_in_place(detail::tree_ref(moved), detail::tree_ref(grads));
    return moved;
  } catch (const std::bad_alloc&) {
    detail::throw_out_of_memory(rule_->name());
  }

  /// The same with a flat list of gradients.
  /// @param params The parameters.
  /// @param grads As for tree_unflatten(), such as ValueAndGrad::grads with `{.argnums = {0}}`.
  template <detail::StructTree T>
  T step(const T& params, const std::vector<Tensor>& grads) {
    return step(params, leangrad::tree_unflatten(params, grads));
  }

  /// @cond
  const std::shared_ptr<const detail::UpdateRule>& rule() const noexcept { return rule_; }

 protected:
  explicit Optimizer(std::shared_ptr<const detail::UpdateRule> rule) : rule_(std::move(rule)) {}
  /// @endcond

 private:
  void step_in_place(const detail::TreeRef& params, const detail::TreeRef& grads);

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
  /// An optimiser that has taken no step.
  /// @param options All are finite and at least 0, and the betas are below 1.
  /// @throws DomainError if one is not.
  explicit Adam(const AdamOptions& options = {});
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
  /// An optimiser that has taken no step.
  /// @param options As for Adam, with `clip_norm` positive and `lrd` in (0, 1].
  /// @throws DomainError if one is out of range.
  explicit ClippedAdam(const ClippedAdamOptions& options = {});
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
  /// An optimiser that has taken no step.
  /// @param options All are finite and at least 0, and the momentum is below 1.
  /// @throws DomainError if one is not.
  explicit SGD(const SGDOptions& options = {});
};

}  // namespace optim
}  // namespace leangrad
