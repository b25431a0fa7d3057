/// @file
/// Trades time for memory: computes again instead of saving.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "leangrad/transforms/replay.hpp"

namespace leangrad {

namespace detail {
std::vector<Tensor> run_checkpoint(const Replay& replay, const ReplayArguments& arguments);
}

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
      ReplayArguments collected;
      const auto call = [f, getters = std::tuple{collected.add<convert>(
                                std::forward<Arguments>(arguments), type)...}](Frame& frame) {
        return std::apply([&](const auto&... get) { return f(get(frame)...); }, getters);
      };
      const Replay replay = make_replay([call](Frame& frame) { return to_list(call(frame)); });
      return from_list<decltype(call(std::declval<Frame&>()))>(run_checkpoint(replay, collected));
    } catch (const std::bad_alloc&) {
      throw_out_of_memory("checkpoint");
    }
  };
}

}  // namespace leangrad
