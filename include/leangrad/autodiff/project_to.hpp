/// @file
/// What a pullback keeps in place of an input whose elements it does not need.
///
/// If an operation broadcasts or promotes an input, its cotangent is larger or wider than that
/// input. ProjectTo turns it back, and holds only a few bytes. For `y = a + b`:
/// @code
/// auto pullback_of_sum = [](const lg::Tensor& a, const lg::Tensor& b) {
///   return [to_a = lg::ProjectTo(a), to_b = lg::ProjectTo(b)](const lg::Tensor& dy) {
///     return std::array{to_a(dy), to_b(dy)};
///   };
/// };
/// @endcode
#pragma once

#include <array>
#include <cstdint>

#include "leangrad/core/tensor.hpp"

namespace leangrad {

namespace detail {

/// Any valid shape in 25 bytes. A size takes one byte for each seven of its bits.
class PackedShape {
 public:
  explicit PackedShape(const Shape& shape) noexcept;
  Shape unpack() const;
  bool equals(const Shape& shape) const noexcept;

 private:
  std::int64_t read(std::size_t& position) const noexcept;
  std::array<std::uint8_t, max_rank + 60 / 7> digits_{};
  std::uint8_t rank_;
};

}  // namespace detail

/// The part of a square matrix, or of each one in a batch, that an operation reads.
enum class Structure : std::uint8_t {
  dense,      ///< All of it.
  diagonal,   ///< The main diagonal.
  lower,      ///< The diagonal and what is below it.
  upper,      ///< The diagonal and what is above it.
  symmetric,  ///< All of it, on the promise that it equals its transpose.
};

/// Turns a cotangent into a gradient for one tensor, which it does not keep alive.
class ProjectTo {
 public:
  /// @param x Only its shape, dtype and device are noted.
  /// @param structure The part of it that the operation reads. It is never inferred from the
  ///   elements.
  /// @throws ShapeError If a structure other than dense is stated, and `x` is not square matrices.
  explicit ProjectTo(const Tensor& x, Structure structure = Structure::dense);

  /// Sums the axes that were broadcast, converts to the dtype, and restores the structure: it zeros
  /// what is outside a triangle or the diagonal, or averages with the transpose.
  ///
  /// It is differentiable. An undefined cotangent, which stands for zero, stays undefined.
  /// @throws ShapeError If shape() does not broadcast to that of `cotangent`.
  Tensor operator()(const Tensor& cotangent) const;

  /// The shape of the gradient.
  Shape shape() const { return shape_.unpack(); }
  /// The dtype of the gradient.
  DType dtype() const noexcept { return dtype_; }
  /// Where the gradient lives.
  Device device() const noexcept { return {kind_, index_}; }
  /// Whether that is its shape.
  bool has_shape(const Shape& shape) const noexcept { return shape_.equals(shape); }
  /// Whether `x` has that shape, dtype and device.
  bool matches(const Tensor& x) const {
    return x.dtype() == dtype_ && x.device() == device() && shape_.equals(x.shape());
  }

 private:
  detail::PackedShape shape_;
  // Each output on a tape has one of these, so it is packed.
  DType dtype_ : 3;
  Structure structure_ : 3;
  Device::Kind kind_ : 2;
  std::uint8_t index_;
};

/// The dtype and device of a tensor, with which a pullback can make zeros like it without keeping
/// it alive.
class Template {
 public:
  /// Notes the dtype and device of `x`.
  explicit Template(const Tensor& x) : dtype_(x.dtype()), device_(x.device()) {}

  /// Zeros of that dtype on that device. They are one element, broadcast.
  Tensor zeros(const Shape& shape) const;

  /// The element type.
  DType dtype() const noexcept { return dtype_; }
  /// Where the elements lived.
  Device device() const noexcept { return device_; }

 private:
  DType dtype_;
  Device device_;
};

}  // namespace leangrad
