/// @file
/// Where a pullback can put its gradients, when returning them would cost too much.
#pragma once

#include <cstddef>
#include <cstdint>

#include "leangrad/autodiff/project_to.hpp"

namespace leangrad {

namespace detail {
class Sweep;
}

/// The position of a slice in the tensor that it was cut from. Its length is that of the gradient
/// that comes with it.
struct SlicePosition {
  std::int64_t axis = 0;   ///< The axis that was sliced.
  std::int64_t begin = 0;  ///< The parent's index for the slice's first element.
  std::int64_t step = 1;   ///< The distance in the parent between neighbours in the slice.
};

/// Collects the gradients of a rule's inputs.
///
/// A pullback closure that takes a `Gradients&` as its second parameter adds to it, and returns
/// nothing. That lets it give the gradient of a slice without making a whole tensor of zeros.
/// Inputs are numbered from 0, and a number out of range throws ShapeError. What is added for an
/// input that needs no gradient is ignored, as is an undefined tensor.
class Gradients {
 public:
  Gradients(const Gradients&) = delete;
  Gradients& operator=(const Gradients&) = delete;

  /// The number of inputs.
  std::size_t size() const noexcept;

  /// Whether an input needs a gradient.
  bool needs(std::size_t input) const;

  /// The shape, dtype and device that an input's gradient must have.
  /// @throws TapeError If the input needs no gradient.
  const ProjectTo& projector(std::size_t input) const;

  /// Adds to the gradient of an input. Nothing is broadcast or converted: projector() does that.
  /// @throws ShapeError If `gradient` has another shape than the input.
  /// @throws TypeError If it has another dtype or device.
  void add(std::size_t input, Tensor gradient);

  /// Adds to one slice of an input's gradient, in time that depends only on the slice.
  /// @param input Its position among the rule's inputs, from 0.
  /// @param position Where the slice lies in that input.
  /// @param gradient It has the input's shape, except along the sliced axis.
  /// @throws ShapeError If the slice does not fit in the input.
  /// @throws TypeError If it has another dtype or device.
  void add_slice(std::size_t input, SlicePosition position, Tensor gradient);

 private:
  friend class detail::Sweep;
  Gradients() = default;
  ~Gradients() = default;
};

}  // namespace leangrad
