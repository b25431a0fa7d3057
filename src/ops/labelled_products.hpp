// Products of tensors whose axes are matched by label, as pointwise sums or as matrix products.
#pragma once

#include <cstddef>
#include <span>

#include "ops/einsum_equation.hpp"

namespace leangrad::detail {

/// A tensor with a different label on each axis, and no axis of size 0 or 1.
struct Labelled {
  Tensor tensor;
  Labels labels;

  /// A view with one axis for each label of `order`, which has size 1 if this lacks that label.
  /// Leading axes of that kind are left to broadcasting.
  Tensor aligned_with(const Labels& order) const;
};

/// The most factors of one product.
inline constexpr std::size_t most_factors = 16;

/// The product of two or more factors in `dtype`, summed over the labels that are not `kept`. Only
/// the sums are stored. A label that is summed must be in several factors.
Labelled labelled_product(const Equation& equation, std::span<const Labelled> factors,
                          LabelSet kept, DType dtype);

}  // namespace leangrad::detail
