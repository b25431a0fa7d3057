/// @file
/// Trades time for memory: computes again instead of saving.
///
/// @code
/// auto layer = [](const auto& x, const auto& w) { return lg::tanh(lg::matmul(w, x)); };
/// lg::Tensor hidden = lg::checkpoint(layer)(x, w);  // the tape holds only x and w
/// @endcode
#pragma once

#include <type_traits>
#include <utility>

#include "leangrad/transforms/replay.hpp"
#include "leangrad/transforms/results.hpp"
#include "leangrad/transforms/scalar_rerun.hpp"

namespace leangrad {

namespace detail {

std::vector<Tensor> run_checkpoint(const Replay& replay, const CallInputs& inputs,
                                   AnySkeleton& result);

/// A real number stays one if `f` takes it so, beside something that can hold a tensor.
template <class F, class... Arguments>
constexpr bool converts_numbers() {
  if constexpr (((std::is_class_v<std::remove_cvref_t<Arguments>> && !Is<Arguments, Generator>) ||
                 ...)) {
    return !std::is_invocable_v<F, Arguments...>;
  } else {
    return true;
  }
}

/// Whether a call has containers or active numbers, and neither takes nor gives a tensor.
template <class F, class... Arguments>
constexpr bool is_scalar_call() {
  if constexpr (((Container<Arguments> || Active<Arguments>) || ...) &&
                HoldNoTensor<Arguments...> && !(Is<Arguments, Generator> || ...)) {
    if constexpr (std::is_invocable_v<const F&, const Arguments&...>) {
      return HoldNoTensor<std::invoke_result_t<const F&, const Arguments&...>>;
    } else {
      return (HoldsActive<Arguments> || ...);
    }
  }
  return false;
}

template <class F, class... Arguments>
auto call_checkpointed(const F& f, Arguments&&... arguments) {
  using Result = std::invoke_result_t<const F&, Passed<std::remove_reference_t<Arguments>>...>;
  CallInputs inputs;
  const Replay replay = inputs.bind(
      [f]<class... Given>(Frame& frame, Given&&... given) {
        auto result = f(std::forward<Given>(given)...);
        // A tensor that is out of sight would lose its derivative, so this throws for one.
        if constexpr (!FlatTree<decltype(result)>)
          outline_of("checkpoint", tree_ref<Reach::all>(result));
        return leaves_of_result(std::move(result), frame, false);
      },
      arguments...);
  AnySkeleton skeleton;
  std::vector<Tensor> leaves = run_checkpoint(replay, inputs, skeleton);
  return result_from<std::remove_cvref_t<Result>>(skeleton, leaves);
}

}  // namespace detail

/// The same function as one tape entry, which saves only the arguments. The backward pass runs `f`
/// again, with the same random draws.
///
/// Tracking alone can change the rounding. So if the second run differs from the first, `f` runs
/// untracked once more, and must then repeat every bit.
///
/// It serves scalar code too. Called with Real or Dual, alone or in containers, `f` must return a
/// number or a container, and the stream keeps only the arguments and the results.
/// @param f Takes and returns tensors and numbers, alone or in containers and structs, and may take
///   `Generator&`. What it captures is constant, and must outlive the backward pass unchanged.
/// @throws TapeError from the call if `f` captures a tracked tensor or an active number, and from
///   the backward pass if its result has changed.
/// @throws TypeError from the call, if a member of a struct in the result could hide a tensor.
template <class F>
auto checkpoint(F f) {
  return [f = std::move(f)]<class... Arguments>(Arguments&&... arguments) {
    using namespace detail;
    try {
      if constexpr (is_scalar_call<F, Arguments...>()) {
        return checkpoint_scalars(f, arguments...);
      } else {
        [[maybe_unused]] constexpr bool convert = converts_numbers<const F&, Arguments...>();
        [[maybe_unused]] const TensorOptions type = type_for_numbers(arguments...);
        return call_checkpointed(
            f, hold_argument<convert>(std::forward<Arguments>(arguments), type)...);
      }
    } catch (const std::bad_alloc&) {
      throw_out_of_memory("checkpoint");
    }
  };
}

}  // namespace leangrad
