/// @file
/// Trades time for memory: computes again instead of saving.
#pragma once

#include <type_traits>
#include <utility>

#include "leangrad/transforms/replay.hpp"
#include "leangrad/transforms/results.hpp"

namespace leangrad {

namespace detail {

std::vector<Tensor> run_checkpoint(const Replay& replay, const CallInputs& inputs,
                                   AnySkeleton& result);

template <class F, class... Arguments>
auto call_checkpointed(const F& f, Arguments&&... arguments) {
  using Result = std::invoke_result_t<const F&, Passed<std::remove_reference_t<Arguments>>...>;
  CallInputs inputs;
  const Replay replay = inputs.bind(
      [f]<class... Given>(Frame& frame, Given&&... given) {
        return leaves_of_result(f(std::forward<Given>(given)...), frame, false);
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
/// The arguments are tensors, vectors of them, numbers and `Generator&`. What `f` captures is
/// constant, and must outlive the backward pass unchanged. Capturing a tracked tensor throws
/// TapeError, and so does a later run whose result differs in any element. Tracking alone can
/// change the rounding, so before it throws it runs `f` untracked, as it did at first.
template <class F>
auto checkpoint(F f) {
  return [f = std::move(f)]<class... Arguments>(Arguments&&... arguments) {
    using namespace detail;
    constexpr bool convert = numbers_become_tensors<const F&, Arguments...>();
    [[maybe_unused]] const TensorOptions type = type_for_numbers(arguments...);
    try {
      return call_checkpointed(f,
                               hold_argument<convert>(std::forward<Arguments>(arguments), type)...);
    } catch (const std::bad_alloc&) {
      throw_out_of_memory("checkpoint");
    }
  };
}

}  // namespace leangrad
