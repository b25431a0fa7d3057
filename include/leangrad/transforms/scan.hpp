/// @file
/// Differentiates a long loop within a budget of bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "leangrad/transforms/replay.hpp"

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
}

/// Repeats `state = step(state, i, parameters...)` for i in [0, steps), and returns the last state.
///
/// It saves as many states as the budget allows, at the places where Griewank's binomial schedule
/// recomputes the fewest steps. It measures the first step, and any that needs more than the
/// earlier ones. It throws OutOfMemory if the budget is too small for one step, or if such a later
/// step has passed it. The budget does not hold under jvp() or a second derivative, which record
/// the backward pass.
///
/// The state is a Tensor or a vector of them, whose shapes and dtypes stay the same. `step` and the
/// parameters are as for checkpoint(). For an input to each step, index a parameter by `i`.
template <class Step, detail::TensorArgument State, class... Parameters>
auto scan(Step step, const State& initial, std::int64_t steps, const ScanOptions& options = {},
          Parameters&&... parameters) try {
  using namespace detail;
  constexpr bool convert =
      !std::is_invocable_v<const Step&, const State&, std::int64_t, Parameters...>;
  [[maybe_unused]] const TensorOptions type = type_for_numbers(initial, parameters...);
  CallInputs inputs;
  const Replay replay = inputs.bind(
      [step = std::move(step)]<class... Given>(Frame& frame, State state, Given&&... given) {
        return detail::tree_leaves(
            step(std::move(state), frame.step, std::forward<Given>(given)...));
      },
      initial, hold_argument<convert>(std::forward<Parameters>(parameters), type)...);
  return Skeleton(initial).with(
      run_scan(replay, inputs, tree_leaves(initial).size(), steps, options));
} catch (const std::bad_alloc&) {
  detail::throw_out_of_memory("scan");
}

}  // namespace leangrad
