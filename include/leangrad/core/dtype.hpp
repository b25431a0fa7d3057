/// @file
/// Element types.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <type_traits>

namespace leangrad {

/// A tensor's element type. An operation on tensors of different types promotes them to the one
/// that is listed later, which the reference calls the wider.
enum class DType : std::uint8_t {
  boolean,  ///< `bool`
  i64,      ///< `std::int64_t`
  f32,      ///< `float`
  f64,      ///< `double`
};

inline constexpr DType boolean = DType::boolean;  ///< Short for DType::boolean.
inline constexpr DType i64 = DType::i64;          ///< Short for DType::i64.
inline constexpr DType f32 = DType::f32;          ///< Short for DType::f32.
inline constexpr DType f64 = DType::f64;          ///< Short for DType::f64.

/// Whether tensors of this type can have a gradient.
constexpr bool is_floating_point(DType dtype) { return dtype == f32 || dtype == f64; }

/// The bytes in one element.
constexpr std::size_t element_size(DType dtype) {
  if (dtype == f32) return sizeof(float);
  return dtype == boolean ? sizeof(bool) : sizeof(double);
}

/// Prints `f32`, `f64`, `i64` or `boolean`.
std::ostream& operator<<(std::ostream& out, DType dtype);

/// A C++ type that a tensor can store.
template <class T>
concept Element = std::same_as<T, bool> || std::same_as<T, std::int64_t> ||
    std::same_as<T, float> || std::same_as<T, double>;

/// Any built-in arithmetic type.
template <class T>
concept Number = std::is_arithmetic_v<std::remove_cvref_t<T>>;

/// Any built-in integer type but `bool`.
template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

/// The dtype that stores values of type `T`.
template <Number T>
inline constexpr DType dtype_of = std::same_as<T, bool>    ? boolean
                                  : std::integral<T>       ? i64
                                  : std::same_as<T, float> ? f32
                                                           : f64;

}  // namespace leangrad
