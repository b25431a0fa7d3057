/// @file
/// How checkpoint() and scan() keep a function of active numbers, and run it again in the backward
/// pass. Nothing here is public.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <memory>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/core/tree_walk.hpp"
#include "leangrad/scalar/derivatives.hpp"

namespace leangrad::detail {

/// An active number, or a container of those. Any other argument is data.
template <class X>
concept HoldsActive = Active<WidestElement<X>>;

template <class... Arguments>
concept HoldNoTensor = !(holds_tensor<std::remove_cvref_t<Arguments>> || ...);

[[noreturn]] void throw_changed_rerun(const char* operation);

/// An argument with `convert` applied to each active number, or else a reference to it.
template <class T, class X, class Convert>
decltype(auto) with_actives(const X& x, [[maybe_unused]] Convert convert) {
  if constexpr (HoldsActive<X>) {
    return converted<T>(x, convert);
  } else {
    return (x);
  }
}

/// A span, or an expression of Eigen, whose elements may be gone by the backward pass.
template <class X>
concept Borrows = Container<X> && !requires {
  typename X::allocator_type;
}
&&!std::is_same_v<X, decltype(AdapterOf<X>::template like<typename X::value_type>(
                         std::declval<const X&>()))>;

inline constexpr auto inner_number = [](const auto& x) { return inner(x); };
template <class T>
inline constexpr auto as_constant = [](const Inner<T>& x) { return ChainRule<T>::constant(x); };

/// Whether any of these has a node on the open stream, and not only derivatives of enclosing calls.
template <class T>
bool any_has_node(const std::vector<T>& numbers) {
  return std::ranges::any_of(numbers, [](const T& x) { return ChainRule<T>::varies(x); });
}

/// A copy of an argument, of whose active numbers only the inner ones are kept.
template <class T, class X>
class KeptArgument {
 public:
  /// Appends the active numbers to `operands`.
  KeptArgument(std::vector<T>& operands, const X& x) : kept_(keep(operands, x)) {}

  /// The argument again, with `convert` applied to each inner number.
  template <class Convert>
  decltype(auto) restored([[maybe_unused]] Convert convert) const {
    if constexpr (HoldsActive<X>) {
      return converted<T>(kept_, convert);
    } else if constexpr (requires { X::extent; }) {
      return std::span<const typename X::value_type, X::extent>(kept_);
    } else {
      return (kept_);
    }
  }

 private:
  static auto keep([[maybe_unused]] std::vector<T>& operands, const X& x) {
    if constexpr (HoldsActive<X>) {
      return converted<Inner<T>>(x, [&](const auto& element) {
        return inner(operands.emplace_back(converted_to<T>(element)));
      });
    } else if constexpr (Borrows<X>) {
      return with_elements<typename X::value_type>(x);
    } else {
      return x;
    }
  }

  decltype(keep(std::declval<std::vector<T>&>(), std::declval<const X&>())) kept_;
};

template <class T, class... X>
class KeptArguments {
 public:
  /// What the function is called with.
  using Tuple =
      std::tuple<decltype(std::declval<KeptArgument<T, X>>().restored(as_constant<T>))...>;

  /// Appends the active numbers to `operands`.
  KeptArguments([[maybe_unused]] std::vector<T>& operands, const X&... x)
      : kept_{KeptArgument<T, X>(operands, x)...} {}

  Tuple as_constants() const { return restored(as_constant<T>); }

  /// As the next inputs of a stream.
  Tuple watched_by(Stream& stream) const {
    return restored(
        [&](const Inner<T>& x) { return ChainRule<T>::at_node(x, stream.add_inputs(1)); });
  }

 private:
  template <class Convert>
  Tuple restored(Convert convert) const {
    return std::apply([&](const auto&... each) { return Tuple{each.restored(convert)...}; }, kept_);
  }

  std::tuple<KeptArgument<T, X>...> kept_;
};

/// Whether some results are the `first` ones again, or else differ from those by at most `slack`.
template <class Y, class S>
bool repeats(const Y& y, std::span<const S> first, double slack) {
  if (element_count(y) != first.size()) return false;
  bool is_same = true;
  for_each_element(y, [&, next = first.begin()](const auto& element) mutable {
    const double again = value_of(element);
    const double before = value_of(*next++);
    is_same &= ieee::isunordered(again, before)
                   ? ieee::isnan(again) && ieee::isnan(before)
                   : again == before || std::abs(again - before) < slack * std::abs(before);
  });
  return is_same;
}

/// Throws unless `y` is what the first run gave. Recording alone can change the rounding, so in
/// doubt `run_on_constants()` must repeat every bit.
template <class Y, class S, class Run>
void require_repeat(const char* operation, const Y& y, std::span<const S> first,
                    Run run_on_constants) {
  if (repeats(y, first, 0x1p-48)) return;
  if (element_count(y) != first.size() || !repeats(run_on_constants(), first, 0)) {
    throw_changed_rerun(operation);
  }
}

/// Writes the inner numbers of the results of a run on constants.
template <class S, class Y>
void store_inners(const Y& y, S* out) {
  for_each_element(y, [&](const auto& element) {
    const auto number = converted_to<reals::Taped<S>>(element);
    ChainRule<reals::Taped<S>>::require_usable(number);
    *out++ = inner(number);
  });
}

/// Gives a rule its operands, records it, and gives its outputs in the shape of `y`.
template <class T, class Y>
auto record_rerun(std::unique_ptr<RuleOf<Inner<T>>> rule, const std::vector<T>& operands,
                  const Y& y) {
  Stream& stream = Stream::current<Inner<T>>();
  stream.reserve_operands(*rule, operands.size());
  std::ranges::for_each(operands, rule->linker());
  rule->outputs = element_count(y);
  NodeId node = stream.add_rule(std::move(rule));
  return converted<T>(y, [&](const auto& element) {
    return ChainRule<T>::at_node(inner(converted_to<T>(element)), take_node(node));
  });
}

template <class T, class F, class... X>
class ScalarCheckpoint final : public RuleOf<Inner<T>> {
  using S = Inner<T>;
  using Arguments = KeptArguments<T, X...>;

 public:
  ScalarCheckpoint(const F& f, std::vector<T>& operands, const X&... x)
      : f_(f), arguments_(operands, x...) {
    this->name = "checkpoint";
    this->own_bytes = sizeof(*this) + operands.size() * sizeof(S);
  }

  auto run_on_constants() const { return run(arguments_.as_constants()); }

  /// Keeps the results, which a rerun must repeat.
  template <class Y>
  void keep(const Y& y) {
    const CountedArray<S> results(this->name, element_count(y));
    store_inners(y, (*results).data());
    Stream::current<S>().hold(*this, results.owner());
    results_ = *results;
  }

  void pull(std::span<const S> dy, std::span<S> dx) const override {
    Stream stream(this->name, std::type_identity<S>());
    const std::vector<T> y = flattened<T>(run(arguments_.watched_by(stream)));
    require_repeat(this->name, y, results_, [this] { return run_on_constants(); });
    close<T>(stream, y);
    LinearMap<S>(stream, dx.size(), y).pull(dy, [&](std::size_t j, const S& slope) {
      dx[j] = slope;
    });
  }

 private:
  // One copy of the code makes all the runs, so those on constants round alike.
  [[gnu::noinline]] auto run(typename Arguments::Tuple arguments) const {
    const auto& y = std::apply(f_, arguments);
    static_assert(
        Container<decltype(y)> || std::is_convertible_v<decltype(y), T>,
        "leangrad: on Real, a checkpointed function must return a number or a container.");
    return converted<T>(y, [](const auto& element) {
      const T number = only_result<T>(element);
      ChainRule<T>::require_usable(number);
      return number;
    });
  }

  F f_;
  Arguments arguments_;
  std::span<const S> results_;
};

template <class F, class... X>
auto checkpoint_scalars(const F& f, const X&... x) {
  using T = WidestElement<X...>;
  if constexpr (is_taped<T>) {
    std::vector<T> operands;
    auto rule = std::make_unique<ScalarCheckpoint<T, F, X...>>(f, operands, x...);
    const std::size_t ties = ties_so_far;
    auto y = run_apart<Inner<T>>("checkpoint", [&] { return rule->run_on_constants(); });
    rule->asks_for_uses = ties_so_far != ties;
    if (!any_has_node(operands) || element_count(y) == 0) return y;
    rule->keep(y);
    return record_rerun<T>(std::move(rule), operands, y);
  } else {
    return f(x...);
  }
}

}  // namespace leangrad::detail
