/// @file
/// Gives derivatives to a result that was computed in `double`, such as the solution of a linear
/// system. Nothing here is public.
///
/// A *problem* states how its outputs `y` vary with its inputs `x`, for any number type `S`:
/// - `push(at, dx, dy)` writes the tangents of the first `dy.size()` outputs;
/// - `pull(at, dy, used, dx)` writes the inputs' adjoints, given those of the first outputs;
/// - `name`, and `heap_bytes()` for the storage that a new rule would be the first to keep;
/// - `reads_outputs`, if `at` must hold those where `S` is `double`. It then has no inputs;
/// - `has_ties`, if `pull` needs `used` to say which outputs the result depends on.
///
/// Each layer of an active type applies those to its inner numbers, so every order follows.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "leangrad/scalar/stream.hpp"

namespace leangrad::detail {

/// The inputs of a problem, and all its outputs.
template <class S>
struct Solved {
  std::span<const S> x, y;
};

template <class Problem, class S>
class ImplicitRule final : public RuleOf<S> {
 public:
  ImplicitRule(const Problem& problem, std::span<const reals::Taped<S>> x, Solved<S> at,
               std::size_t count)
      : problem_(problem) {
    this->name = problem.name;
    this->outputs = count;
    this->asks_for_uses = problem.has_ties;
    this->has_forward_form = true;
    Stream::current<S>().reserve_operands(*this, x.size());
    std::ranges::for_each(x, this->linker());
    if (Active<S>) at_.x = kept(at.x);
    if (Active<S> || problem.reads_outputs) at_.y = kept(at.y);
  }

  void pull(std::span<const S> dy, std::span<S> dx) const override { pull_used(dy, {}, dx); }
  void pull_used(std::span<const S> dy, const std::vector<bool>& used,
                 std::span<S> dx) const override {
    problem_.pull(at_, dy, used, dx);
  }
  void push(std::span<const S> dx, std::span<S> dy) const override { problem_.push(at_, dx, dy); }

 private:
  std::span<const S> kept(std::span<const S> numbers) {
    const CountedArray<S> copy(this->name, numbers.size());
    Stream::current<S>().hold(*this, copy.owner());
    std::ranges::copy(numbers, (*copy).begin());
    return *copy;
  }

  Problem problem_;
  Solved<S> at_;
};

template <class Problem, class S>
void differentiate_layer(const Problem& problem, std::span<const reals::Taped<S>> x, Solved<S> at,
                         std::span<reals::Taped<S>> y) {
  Stream& stream = Stream::current<S>();
  const std::size_t heap_bytes = problem.heap_bytes();
  auto rule = std::make_unique<ImplicitRule<Problem, S>>(problem, x, at, y.size());
  rule->own_bytes = sizeof(*rule) + heap_bytes;
  NodeId node = stream.add_rule(std::move(rule));
  for (auto& each : y) each = ChainRule<reals::Taped<S>>::at_node(inner(each), take_node(node));
}

template <class Problem, class S, std::size_t Width, class Tag>
void differentiate_layer(const Problem& problem, std::span<const reals::Forward<S, Width, Tag>> x,
                         Solved<S> at, std::span<reals::Forward<S, Width, Tag>> y) {
  using Rule = ChainRule<reals::Forward<S, Width, Tag>>;
  PassesFor<S, Tag> passes;
  for (const auto& each : x) passes = passes | Rule::passes(each);
  for (auto& each : y) Rule::passes(each) = passes;
  std::vector<S> dx(x.size());
  std::vector<S> dy(y.size());
  for (std::size_t k = 0; k < Width; ++k) {
    for (std::size_t j = 0; j < x.size(); ++j) dx[j] = Rule::tangent(x[j], k);
    if (std::ranges::all_of(dx, is_zero<S>)) continue;
    problem.push(at, std::span<const S>(dx), std::span(dy));
    for (std::size_t i = 0; i < y.size(); ++i) {
      Rule::tangent(y[i], k) = dy[i];
      if constexpr (std::is_same_v<decltype(passes), Passes>) {
        if (problem.has_ties && ieee::isnan(value_of(dy[i]))) Rule::passes(y[i]) = tied_passes;
      }
    }
  }
}

/// The first `count` outputs of a problem, whose outputs have the given `values` at `x`.
template <class T, class Problem>
std::vector<T> implicit_outputs(const Problem& problem, const std::vector<T>& x,
                                const std::vector<double>& values, std::size_t count) {
  if constexpr (!Active<T>) {
    return {values.begin(), values.begin() + static_cast<std::ptrdiff_t>(count)};
  } else {
    using S = Inner<T>;
    if (problem.has_ties) ++ties_so_far;
    std::vector<S> inner_x(x.size());
    std::ranges::transform(x, inner_x.begin(), inner<T>);
    const std::vector<S> inner_y = implicit_outputs(problem, inner_x, values, values.size());
    std::vector<T> y(count);
    for (std::size_t i = 0; i < count; ++i) y[i] = ChainRule<T>::constant(inner_y[i]);
    if (count > 0 && std::ranges::any_of(x, ChainRule<T>::varies)) {
      differentiate_layer(problem, std::span(x), Solved<S>{inner_x, inner_y}, std::span(y));
    }
    return y;
  }
}

/// The highest order of derivative that a `T` can carry.
template <class T>
constexpr int order_of() {
  if constexpr (Active<T>) {
    return 1 + order_of<Inner<T>>();
  } else {
    return 0;
  }
}

}  // namespace leangrad::detail
