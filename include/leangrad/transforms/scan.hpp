/// @file
/// Differentiates a long loop within a budget of bytes.
///
/// @code
/// auto step = [](const lg::Tensor& x, std::int64_t i, const lg::Tensor& rates) {
///   return x + rates[i] * lg::sin(x);
/// };
/// lg::Tensor last = lg::scan(step, start, 10'000, {.budget_bytes = 16'000'000}, rates);
/// @endcode
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "leangrad/transforms/replay.hpp"
#include "leangrad/transforms/scalar_scan.hpp"

namespace leangrad {

/// The memory that scan() may use.
struct ScanOptions {
  /// The most storage at any time in either pass, beyond the initial state and the parameters. It
  /// covers the saved states, one step with its tape, and the gradients.
  std::size_t budget_bytes = std::size_t{256} << 20;

  /// A part of the budget that is kept free, for a step that needs more than all before it.
  std::size_t spare_bytes = 0;
};

namespace detail {

std::vector<Tensor> run_scan(const Replay& step, const CallInputs& inputs, std::size_t state_size,
                             std::int64_t steps, const ScanOptions& options);

/// One list of both, once it has checked the size of the state.
std::vector<Tensor> state_and_outputs(const char* name, std::vector<Tensor> state,
                                      std::size_t state_size, const std::vector<Tensor>& outputs,
                                      std::int64_t step);

/// Only the leaves go on to the next step, so all else must be as it was.
template <class State, class Next>
std::vector<Tensor> leaves_of_state([[maybe_unused]] const char* name, const Next& next,
                                    [[maybe_unused]] const Outline& outline) {
  if constexpr (FlatTree<State>) {
    return leangrad::tree_leaves(next);
  } else {
    const State& state = next;
    const TreeRef tree = tree_ref<Reach::all>(state);
    require_outline(name, "a step must change only the tensors of the state", tree, outline);
    return variables_of(tree);
  }
}

}  // namespace detail

/// Repeats `state = step(state, i, parameters...)` for i in [0, steps), and returns the last state.
///
/// It saves as many states as the budget allows, at the places where Griewank's binomial schedule
/// recomputes the fewest steps. It measures the first step, and any that needs more than the
/// earlier ones. The budget does not hold under jvp() or a second derivative, which record the
/// backward pass.
/// @param step Gives the next state. What it captures is constant, as for checkpoint().
/// @param initial Any Tree. A step may change only the elements of its tensors, so keep a
///   counter in a tensor too.
/// @param steps How many times to call `step`.
/// @param options The budget.
/// @param parameters As the arguments of checkpoint(). For an input to each step, see scan_over().
/// @throws OutOfMemory if the budget is too small for one step, or a later, larger step has
///   passed it.
/// @throws ShapeError if a step changes a shape, the structure, or a member that is not a tensor.
/// @throws TypeError if a step changes a dtype, or the state has a member that cannot be compared.
/// @throws DomainError if `steps` is negative.
/// @throws TapeError as checkpoint() does.
template <class Step, Tree State, class... Parameters>
auto scan(Step step, const State& initial, std::int64_t steps, const ScanOptions& options = {},
          Parameters&&... parameters) try {
  using namespace detail;
  [[maybe_unused]] constexpr bool convert =
      !std::is_invocable_v<const Step&, const State&, std::int64_t, Parameters...>;
  [[maybe_unused]] const TensorOptions type = type_for_numbers(initial, parameters...);
  Outline outline;
  if constexpr (!FlatTree<State>) outline = outline_of("scan", tree_ref<Reach::all>(initial));
  const std::size_t state_size = variables_of(tree_ref<Reach::all>(initial)).size();
  auto body = [step = std::move(step), outline, state_size]<class... Given>(
                  Frame& frame, State state, Given&&... given) {
    const auto& next = step(std::move(state), frame.step, std::forward<Given>(given)...);
    return state_and_outputs("scan", leaves_of_state<State>("scan", next, outline), state_size, {},
                             frame.step);
  };
  CallInputs inputs;
  const Replay replay =
      inputs.bind(std::move(body), initial,
                  hold_argument<convert>(std::forward<Parameters>(parameters), type)...);
  return Skeleton(initial).with(run_scan(replay, inputs, state_size, steps, options));
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("scan");
}

/// The same for scalar code, which is generic in its number type.
///
/// On Real or Dual it records one rule, and the backward pass records a few steps at a time. It
/// measures the first step, and gives the saved states half of the budget that this leaves. On
/// plain numbers and in forward mode it is a plain loop. The budget does not hold where another
/// call differentiates the gradient, since that records the backward pass.
/// @code
/// auto step = [](auto y, std::int64_t i, const auto& rate) { return y - 1e-3 * rate * y * y; };
/// auto f = [&](const auto& x) { return lg::scan(step, x[0], 1000, {}, x[1]); };
/// @endcode
/// @param step Returns the next state. It is copied, and runs again after the function that calls
///   scan() has returned. What it refers to must last until then, unchanged.
/// @param initial A number, or a container of numbers.
/// @param steps How many times to call `step`.
/// @param options The budget.
/// @param parameters Active numbers and containers of them. Anything else is copied as data, a view
///   of numbers with its elements. Use `std::cref` to keep only a reference.
/// @return The last state, with elements that can hold those of the parameters.
/// @throws OutOfMemory if the budget is too small for the first step. A later step that needs more
///   throws it from the backward pass.
/// @throws ShapeError if a step changes the size of the state.
/// @throws DomainError if `steps` is negative.
/// @throws TapeError if `step` computes with an active number that is not among its arguments, and
///   from the backward pass if its results have changed.
template <class Step, class State, class... Parameters>
requires(detail::Container<State> || detail::ScalarOperand<State>) &&
    detail::HoldNoTensor<Parameters...> auto scan(Step step, const State& initial,
                                                  std::int64_t steps,
                                                  const ScanOptions& options = {},
                                                  const Parameters&... parameters) try {
  return detail::scan_scalars(std::move(step), initial, steps, options.budget_bytes,
                              options.spare_bytes, parameters...);
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("scan");
}

}  // namespace leangrad
