/// @file
/// A call that can run again on other tensors, with the same noise. Nothing here is public.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/random/generator.hpp"
#include "leangrad/transforms/differentiation.hpp"

namespace leangrad::detail {

/// What changes from one run of a call to the next.
struct Frame {
  std::vector<Tensor> tensors;
  std::vector<Generator> generators;
  std::int64_t step = 0;
  std::vector<std::int64_t> outline = {};  // What a compiled function returned besides tensors.
};

/// It holds the function and its plain arguments, but no tensor argument.
struct Replay {
  std::function<std::vector<Tensor>(Frame&)> run;
  std::size_t owned_bytes;
};

template <class Run>
Replay make_replay(Run run) {
  // It may run again where another device is the default.
  return {[run = std::move(run), device = default_device()](Frame& frame) mutable {
            const DeviceScope scope(device);
            return run(frame);
          },
          sizeof(Run)};
}

/// Collects the tensors and generators of a call's arguments.
class ReplayArguments {
 public:
  /// Returns a function that gives the argument again from a Frame.
  template <bool NumberBecomesTensor = false, class T>
  auto add(T&& argument, [[maybe_unused]] const TensorOptions& type = {}) {
    if constexpr (NumberBecomesTensor && RealNumber<T>) {
      return add(scalar(argument, type));
    } else if constexpr (TensorArgument<T>) {
      const std::size_t begin = tensors.size();
      for (Tensor& tensor : to_list(std::forward<T>(argument))) {
        tensors.push_back(std::move(tensor));
      }
      return [begin, end = tensors.size()](const Frame& frame) {
        return from_list<std::remove_cvref_t<T>>(
            {frame.tensors.data() + begin, frame.tensors.data() + end});
      };
    } else if constexpr (std::same_as<T, Generator&>) {
      return
          [i = position_of(argument)](Frame& frame) -> Generator& { return frame.generators[i]; };
    } else {
      static_assert(Number<T> || std::is_enum_v<std::remove_cvref_t<T>>,
                    "leangrad: a replayed function takes tensors, numbers and Generator&.");
      return [argument](const Frame& /*frame*/) { return argument; };
    }
  }

  std::vector<Tensor> tensors;
  std::vector<Generator*> generators;

 private:
  std::size_t position_of(Generator& generator);
};

}  // namespace leangrad::detail
