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
  const TapeRef* tape_ref = nullptr;
  Tensor* expiring = nullptr;  // Set when the result may overwrite the buffer.
  Scalar number = {};

  static Argument of(const Tensor& x) {
    return {Access::view(x), Access::tape_ref(x), nullptr, {}};
  }
  template <Number T>
  static Argument of(T value) {
    return {nullptr, nullptr, nullptr, Scalar::of(value)};
  }

  DType dtype() const { return view != nullptr ? view->dtype : number.dtype; }
};

}  // namespace detail

/// A parameter that takes a tensor or a number. Both convert to it implicitly.
///
/// It borrows a tensor for one call, as `std::string_view` borrows a string, so do not store one. A
/// number takes the dtype of the tensors beside it, except that a floating-point number with
/// integer or boolean tensors gives f64.
class Operand {
 public:
  /// Borrows a tensor.
  Operand(const Tensor& x) noexcept : tensor_(&x) {}

  /// Borrows a tensor whose buffer the operation may take, if nothing else holds it.
  Operand(Tensor&& x) noexcept : tensor_(&x), expiring_(&x) {}

  /// Holds a number.
  template <Number T>
  Operand(T value) : number_(detail::Scalar::of(value)) {}

  /// @cond
  // The tensor is read only now, since evaluating another operand may have rebound it.
  friend detail::Argument argument_of(const char* operation, const Operand& operand) {
    if (operand.tensor_ == nullptr) return {.number = operand.number_};
    return {&detail::view_of(operation, *operand.tensor_),
            detail::Access::tape_ref(*operand.tensor_), operand.expiring_};
  }
  friend bool is_defined(const Operand& operand) noexcept {
    return operand.tensor_ == nullptr || operand.tensor_->defined();
  }
  /// @endcond

 private:
  const Tensor* tensor_ = nullptr;
  Tensor* expiring_ = nullptr;
  detail::Scalar number_;
};

}  // namespace leangrad
