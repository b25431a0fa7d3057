/// @file
/// The protocol of a rule: how its `forward` and its `pullback` are called. See apply().
#pragma once

#include <array>
#include <cstddef>
#include <new>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/autodiff/capture.hpp"
#include "leangrad/autodiff/gradients.hpp"
#include "leangrad/autodiff/project_to.hpp"
#include "leangrad/core/creation.hpp"
#include "leangrad/core/tree.hpp"

namespace leangrad {

/// Which inputs of a rule need a gradient on any tape. `forward` may take it as a first parameter.
class Needs {
 public:
  /// @cond
  explicit Needs(std::span<const detail::TapeRef* const> refs) : refs_(refs) {}
  // They outlive their tapes only as flags.
  std::vector<const detail::TapeRef*> refs() const { return {refs_.begin(), refs_.end()}; }
  /// @endcond

  /// Whether this input does. A vector of inputs counts as its elements.
  bool operator()(std::size_t input) const;

 private:
  std::span<const detail::TapeRef* const> refs_;
};

/// What `forward` returns to hand `pullback` something besides the output, as its last argument.
///
/// No tape tracks the residual, so it must be piecewise constant, like a mask or an index. Return
/// anything that varies smoothly with the inputs as one more output.
template <class Output, class Residual>
struct WithResidual {
  Output output;      ///< What apply() returns.
  Residual residual;  ///< What only `pullback` sees.
};

/// Deduces the types of a WithResidual.
template <class Output, class Residual>
WithResidual(Output, Residual) -> WithResidual<Output, Residual>;

namespace detail {

using Invoke = void (*)(const void* closure, std::span<Tensor> cotangents, Gradients& gradients);

/// Makes the tape entry, and returns the room for its closure.
void* commit(Capture& capture, Invoke invoke, std::size_t closure_bytes);

/// A name that outlives every tape.
const char* lasting_name(std::string_view name);
template <class Rule>
const char* name_of(const Rule& rule) {
  if constexpr (std::is_same_v<decltype(&Rule::name), const char* const*>) {
    return Rule::name;
  } else {
    return lasting_name(rule.name);
  }
}

/// The rule checker weighs what a user's rule keeps. The library's own also keep shared plans.
enum class Author : bool { library, user };

/// One use of a rule, without its types.
class Application {
 public:
  /// Takes the inputs off their tapes, runs `forward`, then runs `record` for each of those tapes.
  /// If `sums_broadcasts`, an input that was expanded asks for its gradient in its shape before
  /// that.
  void run(const char* name, std::span<const std::span<Tensor>> inputs, bool sums_broadcasts,
           Author author);

 protected:
  ~Application() = default;

 private:
  virtual std::span<Tensor> forward(Needs needs) = 0;
  virtual void record(Capture& capture) = 0;
};

void add_returned(std::span<Tensor> returned, Gradients& gradients);

// The inputs and outputs of a rule are flat, so they need no walk.
inline std::span<Tensor> tensors_in(Tensor& x) { return {&x, 1}; }
inline std::span<Tensor> tensors_in(std::span<Tensor> list) { return list; }

/// The dtype that a number takes beside these arguments.
template <class... Arguments>
TensorOptions type_for_numbers(const Arguments&... arguments) {
  TensorOptions type;
  [[maybe_unused]] const auto note_tensor = [&](const Tensor& x, const Path& /*path*/) {
    if (!x.defined()) return;
    type.device = x.device();
    if (is_floating_point(x.dtype()) && type.dtype != f64) type.dtype = x.dtype();
  };
  [[maybe_unused]] const auto note = [&]<class T>(const T& argument) {
    if constexpr (std::same_as<T, Tensor>) {
      note_tensor(argument, {});
    } else if constexpr (std::same_as<T, std::vector<Tensor>>) {
      if (!argument.empty() && argument[0].defined()) type.device = argument[0].device();
    } else if constexpr (StructTree<T>) {
      for_each_leaf(tree_ref(argument), note_tensor);
    }
  };
  (note(arguments), ...);
  return {type.dtype.value_or(f64), type.device};
}

template <class T>
auto as_rule_input(const T& input, [[maybe_unused]] const TensorOptions& type) {
  if constexpr (Number<T>) {
    return scalar(input, type);
  } else {
    return input;
  }
}

template <class Closure, class Cotangent>
void call_closure(const Closure& closure, const Cotangent& dy, Gradients& gradients) {
  if constexpr (std::is_invocable_v<const Closure&, const Cotangent&, Gradients&>) {
    closure(dy, gradients);
  } else if constexpr (auto returned = closure(dy); requires { tensors_in(returned); }) {
    add_returned(tensors_in(returned), gradients);
  } else {
    auto list = std::apply([](auto&... each) { return std::array{std::move(each)...}; }, returned);
    add_returned(list, gradients);
  }
}

template <class Closure, class Output>
void invoke_closure(const void* stored, std::span<Tensor> cotangents, Gradients& gradients) {
  const Closure& closure = *std::launder(static_cast<const Closure*>(stored));
  if constexpr (std::same_as<Output, Tensor>) {
    call_closure(closure, cotangents[0], gradients);
  } else {
    Output dy;
    if constexpr (requires { dy.resize(0); }) dy.resize(cotangents.size());
    for (std::size_t i = 0; i < cotangents.size(); ++i) dy[i] = cotangents[i];
    call_closure(closure, dy, gradients);
  }
}

template <class Rule, class... Inputs>
auto call_forward(const Rule& rule, [[maybe_unused]] Needs needs, const Inputs&... inputs) {
  if constexpr (requires { rule.forward(inputs...); }) {
    return rule.forward(inputs...);
  } else {
    return rule.forward(needs, inputs...);
  }
}

template <class Rule, class... Inputs>
class RuleApplication final : public Application {
 public:
  RuleApplication(Author author, const Rule& rule, Inputs&... inputs)
      : rule_(rule), inputs_(inputs...) {
    const std::array<std::span<Tensor>, sizeof...(Inputs)> groups{tensors_in(inputs)...};
    run(
        name_of(rule), groups, requires { typename Rule::SumsBroadcasts; }, author);
  }

  auto& output() {
    if constexpr (has_residual) {
      return result_.output;
    } else {
      return result_;
    }
  }

 private:
  using Result = decltype(call_forward(std::declval<Rule>(), std::declval<Needs>(),
                                       std::declval<Inputs>()...));
  static constexpr bool has_residual = requires(Result result) { result.residual; };

  std::span<Tensor> forward(Needs needs) override {
    result_ =
        std::apply([&](const auto&... x) { return call_forward(rule_, needs, x...); }, inputs_);
    return tensors_in(output());
  }

  void record(Capture& capture) override {
    const auto closure =
        std::apply([&](const auto&... x) { return pullback(capture, x...); }, inputs_);
    using Closure = std::remove_const_t<decltype(closure)>;
    static_assert(
        std::is_trivially_copyable_v<Closure>,
        "leangrad: a pullback's closure must be trivially copyable, so it cannot own a "
        "Tensor. Write [x = capture.save(x)] and use *x; use capture.keep for other objects.");
    static_assert(alignof(Closure) <= alignof(std::max_align_t),
                  "leangrad: hold an over-aligned value with capture.keep.");
    using Output = std::remove_reference_t<decltype(output())>;
    new (commit(capture, invoke_closure<Closure, Output>, sizeof(Closure))) Closure(closure);
  }

  auto pullback(Capture& capture, const Inputs&... inputs) const {
    if constexpr (has_residual) {
      return rule_.pullback(capture, inputs..., result_.output, result_.residual);
    } else {
      return rule_.pullback(capture, inputs..., result_);
    }
  }

  const Rule& rule_;
  std::tuple<Inputs&...> inputs_;
  Result result_{};
};

/// apply() for the library's own rules, which compile() sees into.
template <Author By = Author::library, class Rule, class... Inputs>
auto apply_builtin(const Rule& rule, const Inputs&... inputs) {
  [[maybe_unused]] const TensorOptions type =
      (Number<Inputs> || ...) ? type_for_numbers(inputs...) : TensorOptions{f64, cpu()};
  return [&](auto... held) {
    return std::move(RuleApplication<Rule, decltype(held)...>(By, rule, held...).output());
  }(as_rule_input(inputs, type)...);
}

}  // namespace detail
}  // namespace leangrad
