// Products for pullbacks, so with absorbing zeros, of which one triangle is wanted. Large ones skip
// most of the other.
#pragma once

#include "leangrad/core/tensor.hpp"

namespace leangrad::detail {

/// One triangle of `product_to(a, b, shape)`. The caller must mask the other.
Tensor product_on_triangle(const Tensor& a, const Tensor& b, const Shape& shape, bool upper);

struct LowerProductOptions {
  bool unit_diagonal = false;  // Whether the diagonal of `l` counts as ones.
  bool strictly = false;       // Whether the diagonal of the result is left out.
};

/// `tril(a tril(l))`, for square matrices of one shape.
Tensor lower_product(const Tensor& a, const Tensor& l, const LowerProductOptions& options = {});

}  // namespace leangrad::detail
