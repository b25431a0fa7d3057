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

/// The place of a slice in its parent. Its length is that of the tensor that comes with it.
struct SlicePosition {
  std::int64_t axis = 0;   ///< The axis that was sliced.
  std::int64_t begin = 0;  ///< The parent's index for the slice's first element.
  std::int64_t step = 1;   ///< The distance in the parent between neighbours in the slice.
};

/// The gradients of a rule's inputs. A closure that takes one as its second parameter returns
/// nothing. What it adds for an input that needs no gradient is ignored, as is an undefined tensor.
class Gradients {
 public:
  Gradients(const Gradients&) = delete;
  Gradients& operator=(const Gradients&) = delete;

  /// The number of inputs.
  std::size_t size() const noexcept;

  /// Whether an input needs a gradient.
  bool needs(std::size_t input) const;

  /// The shape and dtype of the gradient of an input that needs one.
  const ProjectTo& projector(std::size_t input) const;

  /// Adds a gradient of exactly that shape and dtype.
  void add(std::size_t input, Tensor gradient);

  /// Adds the gradient of one slice of an input, in time that depends only on the slice.
  void add_slice(std::size_t input, SlicePosition position, Tensor gradient);

 private:
  friend class detail::Sweep;
  Gradients() = default;
  ~Gradients() = default;
};

}  // namespace leangrad
