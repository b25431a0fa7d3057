// Takes some rows of a distribution and of its value, along one batch axis.
#pragma once

#include <cstdint>
#include <functional>

#include "distributions/base/law.hpp"

namespace leangrad::detail {

/// It visits the tensors of what it is given in a fixed order, so one pass can list them and
/// another can replace them. Shapes that have the axis get the new number of rows.
class Cut {
 public:
  /// `axis` counts from the end. `x` may lack it, or broadcast along it.
  using Change = std::function<void(Tensor& x, int axis)>;

  Cut(const Change& change, int axis, std::int64_t rows)
      : change_(change), axis_(axis), rows_(rows) {}

  /// The same cut of something that has `inner` more axes at its end.
  Cut before(int inner) const { return {change_, axis_ - inner, rows_}; }

  void operator()(Tensor& x) const {
    if (x.defined()) change_(x, axis_);
  }
  void operator()(Shape& shape) const {
    if (has_rows(shape, axis_)) shape[axis_] = rows_;
  }
  void operator()(Region& region) const;
  void operator()(Point& x) const;
  /// It gets a law of its own.
  void operator()(Batch& batch) const;

  static bool has_rows(const Shape& shape, int axis) {
    return shape.rank() >= -axis && shape[axis] != 1;
  }

 private:
  const Change& change_;
  int axis_;
  std::int64_t rows_;
};

}  // namespace leangrad::detail
