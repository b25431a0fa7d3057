#include "leangrad/transforms/differentiation.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace leangrad::detail {

void Differentiation::require_arguments(std::size_t count) const {
  for (const std::int64_t position : argnums_) {
    if (position < 0 || position >= to_int64(count)) {
      fail<ShapeError>(operation_, "argnums must be below the ", count, " arguments, got ",
                       position);
    }
  }
}

void Differentiation::watch_tensors(std::size_t position, std::span<Tensor> tensors) {
  const bool is_named = std::ranges::find(argnums_, to_int64(position)) != argnums_.end();
  for (Tensor& tensor : tensors) {
    if (is_named && !is_floating_point(view_of(operation_, tensor).dtype)) {
      fail<TypeError>(operation_, "only f32 and f64 tensors have gradients, but argument ",
                      position, " is ", tensor.dtype());
    }
    Tensor& source = sources_.emplace_back();
    if (is_named || (argnums_.empty() && tensor.defined() && is_floating_point(tensor.dtype()))) {
      tensor = tape_.watch(tensor);
      // Only the offset, so that an argument that was moved in can be freed early.
      source = Access::share(nullptr, Access::tape_ref(tensor));
    }
  }
}

void Differentiation::pass_through(std::size_t position) {
  if (std::ranges::find(argnums_, to_int64(position)) != argnums_.end()) {
    fail<TypeError>(operation_, "only tensors have gradients, but argument ", position,
                    " is not one");
  }
  sources_.emplace_back();
}

}  // namespace leangrad::detail
