/// @file
/// A parameter type that takes a tensor or a number.
#pragma once

#include <bit>
#include <cstdint>
#include <utility>

#include "leangrad/core/tensor.hpp"

namespace leangrad {

namespace detail {

/// A number as an operand: its bits, read as a `double` or else as an `int64_t`.
struct Scalar {
  std::int64_t bits = 0;
  DType dtype = f64;

  template <Number T>
  static Scalar of(T value) {
    if constexpr (std::integral<T>) {
      return {to_int64(value), dtype_of<T>};
    } else {
      return {std::bit_cast<std::int64_t>(static_cast<double>(value)), f64};
    }
  }

  double real() const {
    return dtype == f64 ? std::bit_cast<double>(bits) : static_cast<double>(bits);
  }
};

/// A borrowed tensor, or a number when `view` is null.
struct Argument {
  const View* view = nullptr;
  const Place* place = nullptr;
  Tensor* expiring = nullptr;  // Set when the result may overwrite the buffer.
  Scalar number = {};

  static Argument of(const Tensor& x) { return {Access::view(x), Access::place(x), nullptr, {}}; }
  template <Number T>
  static Argument of(T value) {
    return {nullptr, nullptr, nullptr, Scalar::of(value)};
  }

  DType dtype() const { return view != nullptr ? view->dtype : number.dtype; }
};

}  // namespace detail

/// A tensor or a number, borrowed for one call as `std::string_view` borrows a string.
///
/// A number takes the dtype of the tensors that it meets, unless it is real and they are not.
class Operand {
 public:
  /// Borrows a tensor.
  Operand(const Tensor& x) noexcept : argument_(detail::Argument::of(x)), defined_(x.defined()) {}

  /// Borrows a tensor whose buffer the operation may take, if nothing else holds it.
  Operand(Tensor&& x) noexcept : Operand(std::as_const(x)) { argument_.expiring = &x; }

  /// Holds a number.
  template <Number T>
  Operand(T value) : argument_(detail::Argument::of(value)) {}

  /// @cond
  friend const detail::Argument& argument_of(const char* operation, const Operand& operand) {
    if (!operand.defined_) detail::throw_undefined(operation);
    return operand.argument_;
  }
  /// @endcond

 private:
  detail::Argument argument_;
  bool defined_ = true;
};

}  // namespace leangrad
