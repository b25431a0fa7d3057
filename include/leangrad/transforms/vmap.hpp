/// @file
/// Turns a function of one example into a function of a batch.
///
/// @code
/// auto loss = [](const lg::Tensor& w, const lg::Tensor& x) { return lg::sum(lg::tanh(w * x)); };
/// // One gradient for each row of `xs`. All rows share `w`, which is never copied.
/// lg::Tensor each = lg::vmap(lg::grad(loss), {.in_axes = {std::nullopt, 0}})(w, xs);
/// @endcode
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/compiler/frame.hpp"
#include "leangrad/transforms/differentiation.hpp"

namespace leangrad {

/// The axis of each argument that vmap() maps over. Negative axes count from the end.
class InAxes {
 public:
  /// An axis, or `std::nullopt` for an argument that all members share.
  using Axis = std::optional<std::int64_t>;

  /// The first axis of every tensor. Of a struct, those are its listed fields.
  InAxes() = default;
  /// This axis of every tensor.
  template <Integer T>
  InAxes(T axis) : for_all_(detail::to_int64(axis)) {}
  /// One entry for each argument. That of a struct or a vector applies to all its tensors.
  InAxes(std::initializer_list<Axis> axes) : for_each_(axes) {}
  /// The same, from a vector.
  InAxes(std::vector<Axis> axes) : for_each_(std::move(axes)) {}

  /// @cond
  const std::vector<Axis>& listed() const { return for_each_; }
  Axis of(std::size_t argument) const { return for_each_.empty() ? for_all_ : for_each_[argument]; }
  /// @endcond

 private:
  Axis for_all_ = 0;
  std::vector<Axis> for_each_;
};

/// Where the members of the batch lie.
struct VmapOptions {
  InAxes in_axes = {};        ///< In the arguments.
  std::int64_t out_axes = 0;  ///< In every tensor of the result.
};

namespace detail {

/// A tree, a generator, or else something that passes through.
struct VmapArgument {
  template <class T>
  explicit VmapArgument(T& argument) {
    if constexpr (Tree<std::remove_const_t<T>>) tree = tree_ref(argument);
    if constexpr (std::same_as<T, Generator>) generator = &argument;
  }

  TreeRef tree;
  Generator* generator = nullptr;
  std::size_t first = 0;  // The position in a frame of its first leaf, or of the generator.
};

/// Calls `member` on frames with one member's leaves, and stacks those of the tree that it returns.
void run_vmap(const VmapOptions& options, std::span<VmapArgument> arguments,
              const std::function<TreeRef(Frame&)>& member);

template <bool NumberBecomesTensor, class T>
decltype(auto) argument_of_member(T& argument, [[maybe_unused]] std::size_t first,
                                  [[maybe_unused]] Frame& frame, const TensorOptions& type) {
  if constexpr (Tree<std::remove_const_t<T>>) {
    std::remove_const_t<T> tree = argument;
    put_leaves(tree_ref(tree), std::span(frame.tensors).subspan(first));
    return tree;
  } else if constexpr (std::same_as<T, Generator>) {
    return frame.generators.empty() ? argument : frame.generators[first];
  } else {
    return hold_argument<NumberBecomesTensor>(argument, type);
  }
}

template <class F, std::size_t... I, class... Arguments>
auto call_mapped(F& f, const VmapOptions& options, std::index_sequence<I...> /*positions*/,
                 Arguments&... arguments) try {
  constexpr bool convert = !std::is_invocable_v<F&, Arguments&...>;
  const TensorOptions type = type_for_numbers(arguments...);
  std::array<VmapArgument, sizeof...(I)> list{VmapArgument(arguments)...};
  const auto call = [&](Frame& frame) {
    return std::invoke(f, argument_of_member<convert>(arguments, list[I].first, frame, type)...);
  };
  using Result = decltype(call(std::declval<Frame&>()));
  static_assert(!std::is_void_v<Result>, "leangrad: a mapped function must return something.");
  std::optional<Result> result;
  run_vmap(options, list,
           [&](Frame& frame) { return tree_ref<Reach::all>(result.emplace(call(frame))); });
  return *std::move(result);
} catch (const std::bad_alloc&) {
  throw_out_of_memory("vmap");
}

}  // namespace detail

/// The function that applies `f` to each member of a batch, and stacks the results.
///
/// It gives what a loop over the members would, but calls `f` once, and runs each operation on the
/// whole batch. What the members share, as an argument or as a capture, is neither copied nor
/// computed again for each of them. It works inside and around every other transform, and `f` may
/// capture tracked tensors. A `Generator&` gives each member the draws that it would get in a loop.
///
/// A rule of your own runs once for each member. If `f` cannot run once for all, as when it reads a
/// member's value, the call starts again as a plain loop. So `f` should have no side effects.
/// @param f Takes any arguments, of which each Tree may be mapped. It returns tensors, alone or in
///   containers and structs.
/// @param options Which axes hold the members.
/// @throws ShapeError from the call, if no tensor is mapped, if one lacks its axis, if their sizes
///   along it differ, or if the members' results differ in anything but their elements.
/// @throws TypeError from the call, if `in_axes` gives an axis for an argument without tensors.
template <class F>
auto vmap(F f, VmapOptions options = {}) {
  return [f = detail::Mutable<F>{std::move(f)},
          options = std::move(options)]<class... Arguments>(Arguments&&... arguments) {
    return detail::call_mapped(f.function, options, std::index_sequence_for<Arguments...>(),
                               arguments...);
  };
}

}  // namespace leangrad
