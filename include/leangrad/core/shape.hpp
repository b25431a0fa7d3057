/// @file
/// Short lists of 64-bit integers: shapes, strides and axes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <utility>

#include "leangrad/core/dtype.hpp"

namespace leangrad {

/// The most axes that a tensor can have.
inline constexpr int max_rank = 16;

namespace detail {

[[noreturn]] void throw_integer_overflow(std::uint64_t value);

/// How many parts of size `b` it takes to cover `a`.
template <class T = std::int64_t>
constexpr T divide_up(std::type_identity_t<T> a, std::type_identity_t<T> b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

template <std::integral T>
std::int64_t to_int64(T value) {
  if constexpr (std::is_unsigned_v<T> && sizeof(T) >= sizeof(std::int64_t)) {
    if (value > INT64_MAX) throw_integer_overflow(value);
  }
  return static_cast<std::int64_t>(value);
}

template <class T>
concept IntegerList = requires(const T& list) {
  list.begin();
  requires Integer<typename T::value_type>;
};

}  // namespace detail

/// The size of each axis, as in `{2, 3}`. One integer converts to the shape of a vector, and `{}`
/// is the shape of rank 0.
///
/// An axis that is out of range, or growth past #max_rank axes, throws ShapeError.
class Shape {
 public:
  using value_type = std::int64_t;             ///< A size.
  using const_iterator = const std::int64_t*;  ///< Visits the sizes in order.

  /// The shape of a rank-0 tensor.
  Shape() noexcept = default;

  /// From sizes of any integer types.
  template <Integer First, Integer... Rest>
  Shape(First first, Rest... rest) : Shape() {
    push_back(detail::to_int64(first));
    (push_back(detail::to_int64(rest)), ...);
  }

  /// From a container of integers.
  template <detail::IntegerList List>
  Shape(const List& sizes) : Shape() {
    for (const auto size : sizes) push_back(detail::to_int64(size));
  }

  /// Copies.
  Shape(const Shape& other) : near_(other.near_), rank_(other.rank_) {
    if (other.far_ != nullptr) far_ = new Far(*other.far_);
  }

  /// Leaves `other` with rank 0.
  Shape(Shape&& other) noexcept
      : near_(other.near_),
        far_(std::exchange(other.far_, nullptr)),
        rank_(std::exchange(other.rank_, 0)) {}

  /// Copies or moves.
  Shape& operator=(Shape other) noexcept {
    near_ = other.near_;
    rank_ = other.rank_;
    std::swap(far_, other.far_);
    return *this;
  }

  ~Shape() { delete far_; }

  /// The number of axes.
  int rank() const noexcept { return rank_; }
  /// The number of axes, as containers give it.
  std::size_t size() const noexcept { return static_cast<std::size_t>(rank_); }
  /// Whether there are no axes.
  bool empty() const noexcept { return rank_ == 0; }

  /// The first size.
  const_iterator begin() const noexcept { return far_ != nullptr ? far_->data() : near_.data(); }
  /// One past the last size.
  const_iterator end() const noexcept { return begin() + rank_; }

  /// The size of an axis. Negative axes count from the end.
  std::int64_t operator[](std::int64_t axis) const { return begin()[position(axis, rank_)]; }
  /// The size of an axis, to assign to. Negative axes count from the end.
  std::int64_t& operator[](std::int64_t axis) { return data()[position(axis, rank_)]; }

  /// Appends an axis.
  void push_back(std::int64_t size) {
    if (rank_ >= near_rank) grow();
    data()[rank_++] = size;
  }
  /// Inserts an axis, which then has the number `axis`.
  void insert(std::int64_t axis, std::int64_t size);
  /// Removes an axis.
  void erase(std::int64_t axis);

  /// Whether the ranks and all sizes are equal.
  friend bool operator==(const Shape& a, const Shape& b) noexcept {
    if (a.rank_ != b.rank_) return false;
    for (int axis = 0; axis < a.rank_; ++axis) {
      if (a.begin()[axis] != b.begin()[axis]) return false;
    }
    return true;
  }

 private:
  static constexpr int near_rank = 4;
  using Far = std::array<std::int64_t, max_rank>;

  static std::int64_t position(std::int64_t axis, int rank) {
    if (axis < -rank || axis >= rank) throw_bad_axis(axis, rank);
    return axis < 0 ? axis + rank : axis;
  }
  [[noreturn]] static void throw_bad_axis(std::int64_t axis, int rank);
  std::int64_t* data() noexcept { return far_ != nullptr ? far_->data() : near_.data(); }
  void grow();

  std::array<std::int64_t, near_rank> near_{};
  Far* far_ = nullptr;  // Holds all the sizes once near_ is too small.
  int rank_ = 0;
};

/// The distance, in elements, between neighbours along each axis.
using Strides = Shape;

/// One axis or several. Negative axes count from the end.
using Axes = Shape;

/// Prints `[3, 4]`.
std::ostream& operator<<(std::ostream& out, const Shape& shape);

/// The shape that `a` and `b` broadcast to, by NumPy's rules.
///
/// They are aligned at their last axes, and a missing axis or one of size 1 takes the other's size.
/// So `{3, 1}` and `{4}` give `{3, 4}`.
/// @throws ShapeError If two aligned sizes differ, and neither is 1.
Shape broadcast_shapes(const Shape& a, const Shape& b);

}  // namespace leangrad
