// The axes and shapes of one reduction.
#pragma once

#include "autodiff/rules/linear.hpp"
#include "core/layout.hpp"
#include "kernel/backend.hpp"
#include "leangrad/ops/reduce.hpp"

namespace leangrad::detail {

struct Reduction {
  /// Over every axis.
  Reduction(const char* operation, const Tensor& x)
      : Reduction(operation, view_of(operation, x).shape,
                  (1U << view_of(operation, x).shape.rank()) - 1, false) {}

  Reduction(const char* operation, const Tensor& x, const Axes& over, bool keepdim)
      : Reduction(operation, view_of(operation, x).shape,
                  checked_axes(operation, over, view_of(operation, x).shape.rank()), keepdim) {}

  Reduction(const char* operation, const Shape& input, AxisSet over, bool keepdim)
      : name(operation), axes(over) {
    for (int axis = 0; axis < input.rank(); ++axis) {
      const bool reduced = contains(axes, axis);
      if (reduced) count *= input[axis];
      kept.push_back(reduced ? 1 : input[axis]);
      if (keepdim || !reduced) shape.push_back(kept[axis]);
    }
  }

  /// Gives results in the shape `kept` their final shape.
  Tensor finish(const Tensor& results) const { return reshape_to(name, results, shape); }

  /// `x` with the reduced axes as one last axis. It is a view if the strides allow.
  Tensor flatten(const Tensor& x) const;
  Tensor unflatten(const Tensor& lanes, const Shape& input) const;

  void require_elements(const Tensor& x) const;

  /// Folds the only output of `program` to the shape `kept`, untracked. An empty space gives zeros.
  Tensor fold(Fold how, const Program& program, std::span<const Argument> inputs,
              const Shape& space, DType dtype) const;

  /// The untracked minimum or maximum of `x`, in the shape `kept`.
  Tensor extreme(Fold which, const Tensor& x) const;

  const char* name;
  AxisSet axes;
  Shape kept;              // With size 1 on the reduced axes.
  Shape shape;             // Of the result.
  std::int64_t count = 1;  // The elements behind each result.

 private:
  Axes reduced_last() const;
};

/// `x`, in f64 unless it is floating-point already.
inline Tensor as_real(const char* name, const Tensor& x) {
  return is_floating_point(view_of(name, x).dtype) ? x : sum_to(name, x, x.shape(), f64);
}

}  // namespace leangrad::detail
