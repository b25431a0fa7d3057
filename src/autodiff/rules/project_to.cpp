#include "leangrad/autodiff/project_to.hpp"

#include "autodiff/rules/linear.hpp"
#include "autodiff/rules/pointwise.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"

namespace leangrad {
namespace detail {

PackedShape::PackedShape(const Shape& shape) noexcept
    : rank_(static_cast<std::uint8_t>(shape.rank())) {
  std::size_t next = 0;
  for (std::int64_t size : shape) {
    for (; size >= 128; size /= 128) digits_[next++] = static_cast<std::uint8_t>(size % 128 + 128);
    digits_[next++] = static_cast<std::uint8_t>(size);
  }
}

inline std::int64_t PackedShape::read(std::size_t& position) const noexcept {
  std::int64_t size = 0;
  for (int shift = 0;; shift += 7) {
    const std::int64_t digit = digits_[position++];
    size += (digit % 128) << shift;
    if (digit < 128) return size;
  }
}

Shape PackedShape::unpack() const {
  Shape shape;
  for (std::size_t position = 0; shape.rank() < rank_;) shape.push_back(read(position));
  return shape;
}

bool PackedShape::equals(const Shape& shape) const noexcept {
  if (shape.rank() != rank_) return false;
  std::size_t position = 0;
  for (const std::int64_t size : shape) {
    if (size != read(position)) return false;
  }
  return true;
}

namespace {

Tensor restore(Structure structure, const Tensor& x) {
  const char* name = "ProjectTo";
  const std::int64_t n = x.size(-1);
  switch (structure) {
    case Structure::diagonal:
      return band(name, x, 0, 0);
    case Structure::lower:
      return band(name, x, -n, 0);
    case Structure::upper:
      return band(name, x, 0, n);
    default:
      const Program& average =
          static_program(name, 2, [](std::span<const Expr> m) { return 0.5 * m[0] + 0.5 * m[1]; });
      return pointwise(average, x, swap_axes(name, x, x.dim() - 2, x.dim() - 1));
  }
}

}  // namespace
}  // namespace detail

ProjectTo::ProjectTo(const Tensor& x, Structure structure)
    : shape_(detail::view_of("ProjectTo", x).shape),
      dtype_(x.dtype()),
      structure_(structure),
      kind_(x.device().kind),
      index_(x.device().index) {
  if (structure != Structure::dense && (x.dim() < 2 || x.size(-1) != x.size(-2))) {
    detail::fail<ShapeError>("ProjectTo", "a structure needs square matrices, got shape ",
                             x.shape());
  }
}

Tensor ProjectTo::operator()(const Tensor& cotangent) const {
  if (!cotangent.defined()) return {};
  const Shape target = shape();
  if (!detail::broadcasts_to(target, cotangent.shape())) {
    detail::fail<ShapeError>("ProjectTo", "the cotangent's shape must be a broadcast of ", target,
                             ", got ", cotangent.shape());
  }
  const Tensor dense = detail::sum_to("ProjectTo", cotangent, target, dtype_);
  return structure_ == Structure::dense ? dense : detail::restore(structure_, dense);
}

Tensor Template::zeros(const Shape& shape) const {
  detail::checked_numel("zeros", shape);
  return detail::filled(shape, 0, dtype_, device_);
}

}  // namespace leangrad
