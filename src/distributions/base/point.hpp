// A value, with what rounding has taken from it.
//
// A Gamma(0.001) draw is often below the smallest double, and sigmoid(40) is 1. Whatever makes such
// a value still knows the logarithm of its distance from the end, and hands that to the density.
#pragma once

#include <functional>

#include "leangrad/distributions/constraint.hpp"

namespace leangrad::detail {

/// The logarithm of the distance from a value to an end. It is unknown if `log` is undefined, and
/// wherever the end is infinite.
struct Gap {
  Held end = {};
  Tensor log = {};
};

struct Point {
  Held value;
  Gap lower = {}, upper = {};
  Tensor log_diagonal = {};  // Of a Cholesky factor.
  Tensor log_steps = {};     // Between the neighbours of a rising vector.

  /// Whether it is a draw, which may have been moved inside its support.
  bool is_drawn = false;
  /// Where a bijector has magnified that move, the image of the draw as it was made.
  Tensor unmoved = {};

  bool has_gaps() const { return lower.log.defined() || upper.log.defined(); }
  /// Whether it holds more than its value.
  bool is_refined() const {
    return has_gaps() || log_diagonal.defined() || log_steps.defined() || unmoved.defined();
  }

  /// With `unmoved` for its value, if it has that.
  Point as_drawn() const;

  /// log(value - low) and log(high - value), from a gap where there is one.
  Tensor log_above(const Held& low) const;
  Tensor log_below(const Held& high) const;
  /// log(value), if a gap knows it, and otherwise undefined.
  Tensor known_log() const { return lower.log.defined() ? log_above(0.0) : Tensor(); }

  /// With `change(x, lost)` in place of each tensor, which has `lost` fewer axes than the value.
  Point mapped(const std::function<Tensor(const Tensor& x, int lost)>& change) const;
};

/// Below this gap, a bijector's slope at the middle is more accurate than a difference of images.
inline double narrow_gap(DType dtype) { return dtype == f32 ? 5e-3 : 6e-6; }

}  // namespace leangrad::detail
