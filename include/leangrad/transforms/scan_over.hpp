/// @file
/// A loop over the rows of some inputs, with an output for each.
///
/// @code
/// auto smooth = [](const lg::Tensor& level, const lg::Tensor& y, const lg::Tensor& rate) {
///   const lg::Tensor error = y - level;
///   return std::pair(level + rate * error, error);
/// };
/// auto [last, errors] = lg::scan_over(smooth, start, series, {}, rate);
/// @endcode
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/transforms/scan.hpp"

namespace leangrad {

namespace detail {

/// The inputs are the leaves of the state, then `sequence_size` of the sequence, and then those of
/// the parameters. It gives the last state's leaves, and then the stacked outputs'.
std::vector<Tensor> run_scan_over(const Replay& step, const CallInputs& inputs,
                                  std::size_t state_size, std::size_t sequence_size,
                                  const ScanOptions& options);

/// The structure of the first step's output, which all others must have too.
template <class Output>
class OutputForm {
 public:
  std::vector<Tensor> leaves_of(const Output& output) {
    const TreeRef tree = tree_ref<Reach::all>(output);
    if (!skeleton_) {
      outline_ = outline_of("scan_over", tree);
      skeleton_.emplace(output);
    }
    require_outline("scan_over", "the outputs of all steps must differ only in their tensors", tree,
                    outline_);
    return variables_of(tree);
  }

  Output with(std::span<Tensor> leaves) const { return skeleton_->with(leaves); }

 private:
  Outline outline_;
  std::optional<Skeleton<Output>> skeleton_;
};

template <class State, class Result>
struct OutputOf {
  using type = void;
};
template <class State, class Next, class Output>
requires(!std::is_convertible_v<std::pair<Next, Output>, State>)  //
    struct OutputOf<State, std::pair<Next, Output>> {
  static_assert(Tree<Output>, "leangrad: the output of a step must be a Tensor, or a tree of them");
  using type = Output;
};

template <class Step, class State, class Sequence, class... Parameters>
auto scan_over_held(Step step, const State& initial, const Sequence& xs, const ScanOptions& options,
                    Parameters&&... parameters) {
  using Result = std::invoke_result_t<const Step&, State, Sequence,
                                      Passed<std::remove_cvref_t<Parameters>>...>;
  using Output = typename OutputOf<State, std::remove_cvref_t<Result>>::type;
  constexpr bool has_output = !std::is_void_v<Output>;
  const auto form = std::make_shared<OutputForm<std::conditional_t<has_output, Output, Tensor>>>();
  const std::size_t state_size = variables_of(tree_ref<Reach::all>(initial)).size();
  Outline outline;
  if constexpr (!FlatTree<State>) outline = outline_of("scan_over", tree_ref<Reach::all>(initial));

  auto body = [step = std::move(step), outline, form, state_size]<class... Given>(
                  Frame& frame, State state, Sequence rows, Given&&... given) {
    std::vector<Tensor> leaves = variables_of(tree_ref<Reach::all>(rows));
    for (Tensor& leaf : leaves) leaf = leaf[frame.step];
    replace_variables(tree_ref<Reach::all>(rows), leaves);
    const auto result = step(std::move(state), std::move(rows), std::forward<Given>(given)...);
    if constexpr (has_output) {
      return state_and_outputs("scan_over",
                               leaves_of_state<State>("scan_over", result.first, outline),
                               state_size, form->leaves_of(result.second), frame.step);
    } else {
      return state_and_outputs("scan_over", leaves_of_state<State>("scan_over", result, outline),
                               state_size, {}, frame.step);
    }
  };
  CallInputs inputs;
  const Replay replay =
      inputs.bind(std::move(body), initial, xs, std::forward<Parameters>(parameters)...);
  std::vector<Tensor> results = run_scan_over(
      replay, inputs, state_size, variables_of(tree_ref<Reach::all>(xs)).size(), options);
  State last = Skeleton(initial).with(std::span(results).first(state_size));
  if constexpr (has_output) {
    return std::pair(std::move(last), form->with(std::span(results).subspan(state_size)));
  } else {
    return last;
  }
}

}  // namespace detail

/// Repeats `state = step(state, xs[t], parameters...)` for each row of `xs`, as scan() does.
/// @param step Gives the next state, or a `std::pair` of that and an output, which is any Tree.
///   What it captures is constant, as for checkpoint().
/// @param initial Any Tree, as for scan().
/// @param xs Any Tree, whose tensors have one length along their first axis. A step gets the same
///   tree with one row of each.
/// @param options The budget. It also covers the outputs, their cotangents, and the gradient of
///   `xs`.
/// @param parameters As the arguments of checkpoint().
/// @return The last state, or a `std::pair` of that and the outputs. Each of their tensors has the
///   steps along a new first axis.
/// @throws ShapeError if the lengths in `xs` differ, or a step changes the shapes or the structure
///   of the state or the output.
/// @throws TypeError if a step changes a dtype.
/// @throws OutOfMemory as scan() does.
/// @throws TapeError as checkpoint() does.
template <class Step, Tree State, Tree Sequence, class... Parameters>
auto scan_over(Step step, const State& initial, const Sequence& xs, const ScanOptions& options = {},
               Parameters&&... parameters) try {
  using namespace detail;
  [[maybe_unused]] constexpr bool convert =
      !std::is_invocable_v<const Step&, const State&, const Sequence&, Parameters...>;
  [[maybe_unused]] const TensorOptions type = type_for_numbers(initial, xs, parameters...);
  return scan_over_held(std::move(step), initial, xs, options,
                        hold_argument<convert>(std::forward<Parameters>(parameters), type)...);
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("scan_over");
}

}  // namespace leangrad
