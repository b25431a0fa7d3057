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

void Differentiation::watch_leaves(std::size_t position, const TreeRef& tree) {
  const bool is_named = std::ranges::find(argnums_, to_int64(position)) != argnums_.end();
  for_each_leaf(tree, [&](Tensor& tensor, const Path& path) {
    Tensor& source = sources_.emplace_back();
    if (tree.skips(tensor, path)) return;
    if (is_named && !is_floating_point(view_of(operation_, tensor).dtype)) {
      fail<TypeError>(operation_, "only f32 and f64 tensors have gradients, but argument ",
                      position, " is ", tensor.dtype());
    }
    if (is_named || (argnums_.empty() && tensor.defined() && is_floating_point(tensor.dtype()))) {
      tensor = tape_.watch(tensor);
      // Only the offset, so that an argument that was moved in can be freed early.
      source = Access::share(nullptr, Access::tape_ref(tensor));
    }
  });
}

void Differentiation::watch_variables(const TreeRef& tree) {
  watch_leaves(0, tree);
  std::erase_if(sources_, [](const Tensor& source) { return Access::tape_ref(source) == nullptr; });
}

Pullback Differentiation::pullback_of_structs(const TreeRef& output) try {
  // A constant keeps the place of an undefined leaf among the cotangents.
  std::vector<Tensor> outputs;
  for_each_leaf(output, [&](const Tensor& y, const Path& path) {
    outputs.push_back(!y.defined() && path.is_in_struct() ? scalar(0.0) : y);
  });
  Pullback pullback = tape_.retain(operation_, outputs, sources_);
  pullback.outline_ = outline_of(operation_, output);
  return pullback;
} catch (const std::bad_alloc&) {
  throw_out_of_memory(operation_);
}

void Differentiation::pass_through(std::size_t position) {
  if (std::ranges::find(argnums_, to_int64(position)) != argnums_.end()) {
    fail<TypeError>(operation_, "only tensors have gradients, but argument ", position,
                    " is not one");
  }
  sources_.emplace_back();
}

}  // namespace leangrad::detail
