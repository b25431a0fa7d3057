/// @file
/// Calls that compile() cannot look into, and so repeats in each replay. Nothing here is public.
#pragma once

#include <functional>
#include <memory>

#include "leangrad/autodiff/rule.hpp"

namespace leangrad::detail {

/// A function of tensors that may read their elements.
using Opaque = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// Whether compile() is recording, and any of these depends on its arguments.
bool is_recorded(std::span<const Tensor> tensors) noexcept;

/// Calls `function`, now or in each replay. The first takes untracked tensors, and the second is
/// differentiable.
std::vector<Tensor> call_opaque(const char* name, const std::vector<Tensor>& inputs,
                                const Opaque& function);
std::vector<Tensor> call_rerunnable(const char* name, const std::vector<Tensor>& inputs,
                                    const Opaque& function);

[[noreturn]] void throw_not_copyable(const char* name);

/// Tells compile() that its plan would keep a copy of this object of the user's.
void note_kept_bytes(const void* object, std::size_t size);

template <class T>
void note_kept(const T& object) {
  if constexpr (std::is_class_v<T>) note_kept_bytes(std::addressof(object), sizeof(T));
}

/// Runs `call(inputs...)` through one of those two.
template <class Output, class Call, class... Inputs>
Output call_on_leaves(decltype(call_opaque)* run, const char* name, Call call,
                      const Inputs&... inputs) {
  std::vector<Tensor> leaves;
  const Skeleton arguments(std::tuple<Inputs...>(inputs...), &leaves);
  std::vector<Tensor> results = run(name, leaves, [=](const std::vector<Tensor>& given) {
    return tree_leaves(std::apply(call, arguments.with(std::vector(given))));
  });
  Output output;
  if constexpr (requires { output.resize(0); }) output.resize(results.size());
  put_leaves(tree_ref(output), results);
  return output;
}

/// A user's rule, whose `forward` runs again in each replay while its pullback is recorded.
template <class Rule>
struct WithOpaqueForward {
  const char* name;
  const Rule& rule;

  template <class... Inputs>
  auto forward(Needs needs, const Inputs&... inputs) const {
    using Output = decltype(call_forward(rule, needs, inputs...));
    const auto call = [copy = rule, wanted = needs.refs()](const Inputs&... each) {
      return call_forward(copy, Needs(wanted), each...);
    };
    return call_on_leaves<Output>(call_opaque, name, call, inputs...);
  }
  template <class... Tensors>
  auto pullback(Capture& capture, const Tensors&... tensors) const {
    return rule.pullback(capture, tensors...);
  }
};

/// A residual would be stale in a replay, so the pullback of a rule that has one is opaque too.
template <class Rule, class... Inputs>
auto apply_recorded(const Rule& rule, const Inputs&... inputs)
    -> decltype(apply_builtin(rule, inputs...)) {
  using Output = decltype(apply_builtin(rule, inputs...));
  using Result = decltype(call_forward(rule, std::declval<Needs>(), inputs...));
  note_kept(rule);
  if constexpr (!std::is_copy_constructible_v<Rule>) {
    throw_not_copyable(name_of(rule));
  } else if constexpr (std::same_as<Result, Output>) {
    return apply_builtin(WithOpaqueForward<Rule>{name_of(rule), rule}, inputs...);
  } else {
    return call_on_leaves<Output>(
        call_rerunnable, name_of(rule),
        [rule](const Inputs&... each) { return apply_builtin(rule, each...); }, inputs...);
  }
}

}  // namespace leangrad::detail
