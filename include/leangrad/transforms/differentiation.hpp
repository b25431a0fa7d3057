/// @file
/// Calls a function on a new tape. All the transforms stand on it. Nothing here is public.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/autodiff/apply.hpp"
#include "leangrad/autodiff/tape.hpp"
#include "leangrad/ops/call.hpp"

namespace leangrad::detail {

template <class T>
concept TensorArgument = Is<T, Tensor> || Is<T, std::vector<Tensor>>;

template <class T>
concept RealNumber = std::floating_point<std::remove_cvref_t<T>>;

/// An argument as the function will get it: tensors by value, so that they can be watched.
template <bool NumberBecomesTensor, class T>
decltype(auto) hold_argument(T&& argument, [[maybe_unused]] DType dtype) {
  if constexpr (TensorArgument<T>) {
    return std::remove_cvref_t<T>(std::forward<T>(argument));
  } else if constexpr (NumberBecomesTensor && RealNumber<T>) {
    return scalar(argument, {.dtype = dtype});
  } else {
    return static_cast<T&&>(argument);
  }
}

class Differentiation {
 public:
  /// `argnums` lists the arguments to watch. If it is empty, that is every floating-point tensor.
  Differentiation(const char* operation, std::span<const std::size_t> argnums)
      : operation_(operation), argnums_(argnums) {}

  /// Returns `f(arguments...)`. A real number stays one if `f` takes it so.
  template <class F, class... Arguments>
  auto call(F& f, Arguments&&... arguments) {
    constexpr bool convert = !std::is_invocable_v<F&, Arguments...>;
    [[maybe_unused]] const DType dtype = dtype_for_numbers(arguments...);
    return call_held(f, hold_argument<convert>(std::forward<Arguments>(arguments), dtype)...);
  }

  /// One gradient for each argument, where a vector counts as its elements. Those of arguments that
  /// are not watched are undefined.
  std::vector<Tensor> gradient(const Tensor& loss) {
    return tape_.consume(operation_, loss, sources_);
  }

  Pullback pullback(const Tensor& output) { return pullback(std::vector{output}); }
  Pullback pullback(std::span<const Tensor> outputs) {
    return tape_.retain(operation_, {outputs.begin(), outputs.end()}, sources_);
  }

 private:
  template <class F, class... Held>
  auto call_held(F& f, Held&&... held) {
    require_arguments(sizeof...(Held));
    [[maybe_unused]] std::size_t position = 0;
    (watch(position++, held), ...);
    return std::invoke(f, std::forward<Held>(held)...);
  }

  template <class T>
  void watch(std::size_t position, T& argument) {
    if constexpr (TensorArgument<T>) {
      watch_tensors(position, tensors_in(argument));
    } else {
      pass_through(position);
    }
  }

  void require_arguments(std::size_t count) const;
  void watch_tensors(std::size_t position, std::span<Tensor> tensors);
  void pass_through(std::size_t position);

  const char* operation_;
  std::span<const std::size_t> argnums_;
  Tape tape_;
  std::vector<Tensor> sources_;
};

inline constexpr std::array<std::size_t, 1> first_argument = {0};

/// The first argument of a transform, which is always differentiated.
template <class T>
decltype(auto) as_variable(T&& argument) {
  static_assert(TensorArgument<T> || Number<T>,
                "leangrad: the first argument must be a Tensor, a vector of them or a number.");
  if constexpr (Number<T>) {
    return scalar(static_cast<double>(argument));
  } else {
    return static_cast<T&&>(argument);
  }
}

}  // namespace leangrad::detail
