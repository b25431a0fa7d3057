/// @file
/// A call that can run again on other tensors, with the same noise. Nothing here is public.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/compiler/frame.hpp"
#include "leangrad/transforms/differentiation.hpp"

namespace leangrad::detail {

/// An argument as a replayed function gets it.
template <class T>
using Passed = std::conditional_t<std::same_as<T, Generator>, Generator&, std::remove_const_t<T>>;

struct GeneratorIndex {
  std::size_t index;
};

/// The inputs of a call: the leaves of its arguments, and its generators.
class CallInputs {
 public:
  /// Takes the inputs, and returns a call of `body(frame, arguments...)` on those of a frame.
  template <class Body, class... Arguments>
  Replay bind(Body body, Arguments&&... arguments) {
    using Stored = std::tuple<decltype(stored(arguments))...>;
    Skeleton<Stored> skeleton(Stored{stored(arguments)...}, &tensors);
    Replay replay =
        make_replay([body = std::move(body), skeleton = std::move(skeleton)](Frame& frame) {
          return std::apply([&](auto&&... each) { return body(frame, restored(each, frame)...); },
                            skeleton.with(std::vector(frame.tensors)));
        });
    // The skeleton of a container has a place for each tensor.
    const std::size_t bare = (std::size_t{Is<Arguments, Tensor>} + ... + 0);
    replay.owned_bytes += (tensors.size() - bare) * sizeof(Tensor);
    return replay;
  }

  std::vector<Tensor> tensors;
  std::vector<Generator*> generators;

 private:
  template <class T>
  static T stored(const T& argument) {
    return argument;
  }
  GeneratorIndex stored(Generator& generator) {
    std::size_t index = 0;
    while (index < generators.size() && generators[index] != &generator) ++index;
    if (index == generators.size()) generators.push_back(&generator);
    return {index};
  }

  template <class T>
  static T restored(T& argument, Frame& /*frame*/) {
    return std::move(argument);
  }
  static Generator& restored(GeneratorIndex& at, Frame& frame) {
    return frame.generators[at.index];
  }
};

}  // namespace leangrad::detail
