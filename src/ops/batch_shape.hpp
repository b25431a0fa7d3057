// A shape as batch axes, then some inner ones, which are by default those of a matrix.
#pragma once

#include "autodiff/rules/views.hpp"
#include "core/layout.hpp"
#include "core/memory/storage.hpp"

namespace leangrad::detail {

inline Shape batch_of(const Tensor& x, int inner = 2) {
  return axes_between(x.shape(), 0, x.dim() - inner);
}

inline Shape inner_shape(const Tensor& x, int inner = 2) {
  return axes_between(x.shape(), x.dim() - inner, x.dim());
}

/// `x` with its batch axes expanded.
inline Tensor with_batch(const char* name, const Tensor& x, const Shape& batch, int inner = 2) {
  const Shape shape = joined(name, batch, inner_shape(x, inner));
  checked_numel(name, shape);
  return expand_to(x, shape);
}

/// `x` with its broadcast batch axes cut to one element, where that loses no gradient.
inline Tensor without_repeats(const Tensor& x, int inner = 2) {
  const Tensor base = x.requires_grad() ? unexpanded(x) : distinct_view(*Access::view(x));
  if (!base.defined() || base.shape() == x.shape()) return x;
  return expand_to(base, joined("expand", batch_of(base, inner), inner_shape(x, inner)));
}

}  // namespace leangrad::detail
