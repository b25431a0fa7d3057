/// @file
/// Making tensors.
///
/// A new tensor is f64 and lies on the default device, unless its options say otherwise or its
/// values bring a type. A shape with a negative size, more than 16 axes, or 2^60 elements or more
/// throws ShapeError.
/// @code
/// lg::Tensor v = lg::tensor({1.0, 2.0, 3.0});
/// lg::Tensor m = lg::tensor({{1.0, 2.0}, {3.0, 4.0}});
/// lg::Tensor z = lg::zeros({2, 3}, {.dtype = lg::f32});
/// lg::Tensor index = lg::arange(5, {.dtype = lg::i64});
/// @endcode
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "leangrad/core/integers.hpp"
#include "leangrad/core/operand.hpp"
#include "leangrad/core/tensor.hpp"

namespace leangrad {

namespace detail {
constexpr Device unnamed_device() {
  return std::is_constant_evaluated() ? cpu() : default_device();
}
}  // namespace detail

/// The dtype and the device of a new tensor.
struct TensorOptions {
  std::optional<DType> dtype = std::nullopt;  ///< Unset: f64, or that of a typed container.
  /// Where it lives. Unset: the default device, which for a compile-time constant is the CPU.
  Device device = detail::unnamed_device();
};

namespace detail {

/// Host values on their way into a tensor.
struct Values {
  Values(std::initializer_list<double> list) : Values(std::span(list.begin(), list.size())) {}
  template <std::same_as<bool> T>
  Values(std::initializer_list<T> list) : Values(std::span(list.begin(), list.size())) {}
  template <class T, std::size_t Extent>
  requires Element<std::remove_const_t<T>> Values(std::span<T, Extent> list)
      : data(list.data()), count(list.size()), dtype(dtype_of<std::remove_const_t<T>>) {}
  template <Element T>
  Values(const std::vector<T>& list) : Values(std::span(list)) {}
  template <Element T, std::size_t N>
  Values(const std::array<T, N>& list) : Values(std::span(list)) {}
  template <Integer T>
  requires(!Element<T>) Values(const std::vector<T>& list)
      : widened(list), data(widened.data()), count(list.size()), dtype(i64) {}
  Values(const std::vector<bool>& list)
      : unpacked(list.begin(), list.end()),
        data(unpacked.data()),
        count(list.size()),
        dtype(boolean) {}
  Values(const Values&) = delete;
  Values& operator=(const Values&) = delete;

  std::vector<std::uint8_t> unpacked;
  Integers widened;
  const void* data;
  std::size_t count;
  DType dtype;
};

/// Frees an adopted buffer when it is destroyed.
struct Owner {
  virtual ~Owner() = default;
};

Tensor adopt(const void* data, DType dtype, const Shape& shape, std::unique_ptr<Owner> owner);
Tensor full(const char* operation, const Shape& shape, Scalar value, const TensorOptions& options);

Tensor eye(std::int64_t rows, std::int64_t columns, const TensorOptions& options);
Tensor arange(double begin, double end, double step, const TensorOptions& options);
Tensor matrix(std::initializer_list<std::initializer_list<double>> rows,
              const TensorOptions& options);

}  // namespace detail

/// Copies values into a new tensor.
/// @param values A braced list, which gives f64, or boolean if it holds `bool`. Or a `std::vector`,
///   `std::array` or `std::span` of `double`, `float`, `std::int64_t` or `bool`, which keeps its
///   type. A vector of other integers gives i64.
/// @param shape The values fill it in row-major order.
/// @param options A dtype here converts the values.
/// @throws ShapeError If `shape` has another number of elements.
/// @throws DomainError If a value that is to become i64 is NaN, infinite or too large.
Tensor tensor(const detail::Values& values, const Shape& shape, const TensorOptions& options = {});

/// Copies `values` into a tensor of rank 1.
template <class = void>  // As a template it loses the tie for `{}`, which means rank 0.
Tensor tensor(const detail::Values& values, const TensorOptions& options = {}) {
  return tensor(values, Shape(values.count), options);
}

/// Copies braced rows into a matrix, as in `tensor({{1, 2}, {3, 4}})`.
/// @throws ShapeError If the rows differ in length.
template <class = void>
Tensor tensor(std::initializer_list<std::initializer_list<double>> rows,
              const TensorOptions& options = {}) {
  return detail::matrix(rows, options);
}

/// A tensor with `value` in every element. By default a `bool` gives boolean, and any other number
/// f64, even an integer.
template <Number T>
Tensor full(const Shape& shape, T value, const TensorOptions& options = {}) {
  return detail::full("full", shape, detail::Scalar::of(value), options);
}

/// A tensor of rank 0, with the dtype that full() would give.
template <Number T>
Tensor scalar(T value, const TensorOptions& options = {}) {
  return detail::full("scalar", {}, detail::Scalar::of(value), options);
}

/// A tensor of zeros.
Tensor zeros(const Shape& shape, const TensorOptions& options = {});
/// A tensor of ones.
Tensor ones(const Shape& shape, const TensorOptions& options = {});
/// Zeros with the shape, dtype and device of `x`.
Tensor zeros_like(const Tensor& x);
/// Ones with the shape, dtype and device of `x`.
Tensor ones_like(const Tensor& x);

/// The `n` by `n` identity matrix.
inline Tensor eye(std::int64_t n, const TensorOptions& options = {}) {
  return detail::eye(n, n, options);
}
/// A matrix with ones on its main diagonal.
template <Integer Columns>
Tensor eye(std::int64_t rows, Columns columns, const TensorOptions& options = {}) {
  return detail::eye(rows, detail::to_int64(columns), options);
}

/// The vector `begin`, `begin + step`, ... up to but not including `end`, which may be empty.
///
/// It is f64 even for integer arguments. For indices, pass `{.dtype = i64}`.
/// @throws DomainError If an argument is not finite, `step` is 0, or an i64 bound is beyond 2^53.
template <Number Step>
Tensor arange(double begin, double end, Step step, const TensorOptions& options = {}) {
  return detail::arange(begin, end, static_cast<double>(step), options);
}
/// `begin`, `begin + 1`, ... up to but not including `end`.
template <Number End>
Tensor arange(double begin, End end, const TensorOptions& options = {}) {
  return detail::arange(begin, static_cast<double>(end), 1, options);
}
/// 0, 1, ... up to but not including `end`.
inline Tensor arange(double end, const TensorOptions& options = {}) {
  return detail::arange(0, end, 1, options);
}

/// A vector of `count` evenly spaced values, from exactly `first` to exactly `last`.
/// @throws DomainError If an end is not finite.
/// @throws ShapeError If `count` is negative.
Tensor linspace(double first, double last, std::int64_t count, const TensorOptions& options = {});

/// Wraps a buffer on the host as a tensor, without copying it.
/// @param data Its elements, in row-major order. The library never writes to them, and nothing else
///   may while a tensor refers to them.
/// @param shape The buffer must hold that many elements, which cannot be checked.
/// @param deleter `deleter(data)` is called once: when the last view goes, or at once if this call
///   throws. To lend a buffer, pass one that does nothing.
/// @throws DomainError If `data` is misaligned, or is null although the shape has elements.
template <class T, class Deleter>
requires Element<std::remove_const_t<T>> Tensor adopt(T* data, const Shape& shape,
                                                      Deleter deleter) {
  struct Buffer final : detail::Owner {
    explicit Buffer(std::unique_ptr<T, Deleter>&& pointer) : held(std::move(pointer)) {}
    std::unique_ptr<T, Deleter> held;
  };
  std::unique_ptr<T, Deleter> held(data, std::move(deleter));
  return detail::adopt(data, dtype_of<std::remove_const_t<T>>, shape,
                       std::make_unique<Buffer>(std::move(held)));
}

}  // namespace leangrad
