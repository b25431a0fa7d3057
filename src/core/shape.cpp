#include "leangrad/core/shape.hpp"

#include <algorithm>
#include <ostream>

#include "core/fail.hpp"
#include "core/layout.hpp"

namespace leangrad {

void detail::throw_integer_overflow(std::uint64_t value) {
  fail<ShapeError>("int64", "an integer must be below 2^63, but ", value, " overflows");
}

void Shape::throw_bad_axis(std::int64_t axis, int rank) {
  detail::fail<ShapeError>("Shape", "axis ", axis, " is out of range for rank ", rank);
}

void Shape::grow() {
  if (rank_ == max_rank) {
    detail::fail<ShapeError>("Shape", "the rank must be at most ", max_rank, ", got more axes");
  }
  if (far_ != nullptr) return;
  far_ = new Far{};
  std::copy(near_.begin(), near_.end(), far_->begin());
}

void Shape::insert(std::int64_t axis, std::int64_t size) {
  const std::int64_t at = position(axis, rank_ + 1);
  push_back(size);
  std::rotate(data() + at, data() + rank_ - 1, data() + rank_);
}

void Shape::erase(std::int64_t axis) {
  const std::int64_t at = position(axis, rank_);
  std::copy(begin() + at + 1, end(), data() + at);
  --rank_;
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  std::string text = "[";
  for (int axis = 0; axis < shape.rank(); ++axis) {
    text.append(axis == 0 ? "" : ", ").append(std::to_string(shape[axis]));
  }
  return out << text + "]";
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  return detail::broadcast("broadcast_shapes", a, b);
}

}  // namespace leangrad
