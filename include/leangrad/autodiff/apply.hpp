/// @file
/// Runs a rule: an operation with its own derivative.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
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
#include "leangrad/core/symbolic.hpp"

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

inline std::span<Tensor> tensors_in(Tensor& x) { return {&x, 1}; }
inline std::span<Tensor> tensors_in(std::span<Tensor> list) { return list; }

/// The dtype that a number takes beside these arguments.
template <class... Arguments>
TensorOptions type_for_numbers(const Arguments&... arguments) {
  TensorOptions type;
  [[maybe_unused]] const auto note = [&]<class T>(const T& argument) {
    if constexpr (std::same_as<T, Tensor>) {
      if (!argument.defined()) return;
      type.device = argument.device();
      if (is_floating_point(argument.dtype()))
        type.dtype = type.dtype == f64 ? f64 : argument.dtype();
    } else if constexpr (std::same_as<T, std::vector<Tensor>>) {
      if (!argument.empty() && argument[0].defined()) type.device = argument[0].device();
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

/// Runs `call(inputs...)` through one of those two, with the tensors as one list.
template <class Output, class Call, class... Inputs>
Output through_list(decltype(call_opaque)* run, const char* name, Call call, Inputs... inputs) {
  const auto listed = [](auto& tensors) {
    return std::vector(tensors_in(tensors).begin(), tensors_in(tensors).end());
  };
  const auto refill = [](auto& tensors, const Tensor*& next) {
    for (Tensor& x : tensors_in(tensors)) x = *next++;
  };
  std::vector<Tensor> list;
  const auto take = [&](auto& tensors) {
    for (Tensor& x : tensors_in(tensors)) list.push_back(std::move(x));
  };
  (take(inputs), ...);
  const std::vector<Tensor> results = run(name, list, [=](const std::vector<Tensor>& given) {
    const Tensor* next = given.data();
    Output output = [&](Inputs... each) {
      (refill(each, next), ...);
      return call(each...);
    }(inputs...);
    return listed(output);
  });
  Output output;
  if constexpr (requires { output.resize(0); }) output.resize(results.size());
  const Tensor* next = results.data();
  refill(output, next);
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
    return through_list<Output>(call_opaque, name, call, inputs...);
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
    return through_list<Output>(
        call_rerunnable, name_of(rule),
        [rule](const Inputs&... each) { return apply_builtin(rule, each...); }, inputs...);
  }
}

}  // namespace detail

/// Runs a rule on tensors, vectors of tensors and numbers, which become tensors of rank 0.
///
/// A rule has three members:
/// - `name`, any string.
/// - `forward(inputs...)`, which runs once, on untracked tensors. It returns a Tensor, a
///   `std::array` or `std::vector` of them, or a WithResidual.
/// - `pullback(capture, inputs..., output)`, which runs once for each tape and returns a trivially
///   copyable closure. The closure takes a cotangent of the output's type, in which an undefined
///   tensor stands for zero. It returns one gradient for each input, as a Tensor or a tuple, array
///   or vector of them; or it takes Gradients as well and returns nothing.
///
/// Write the closure with the library's operations, and it has derivatives of every order.
/// A compiled function keeps a copy of the rule, so what that refers to must last as long.
template <class Rule, class... Inputs>
auto apply(const Rule& rule, const Inputs&... inputs) {
  if (detail::current_script() == 0)
    return detail::apply_builtin<detail::Author::user>(rule, inputs...);
  [[maybe_unused]] const TensorOptions type = detail::type_for_numbers(inputs...);
  return detail::apply_recorded(rule, detail::as_rule_input(inputs, type)...);
}

}  // namespace leangrad
