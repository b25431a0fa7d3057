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

#include "leangrad/compiler/frame.hpp"
#include "leangrad/transforms/differentiation.hpp"

namespace leangrad::detail {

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
