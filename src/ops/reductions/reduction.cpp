#include "ops/reductions/reduction.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/memory/storage.hpp"
#include "kernel/launch.hpp"

namespace leangrad::detail {

Axes Reduction::reduced_last() const {
  Axes order;
  for (const bool reduced : {false, true}) {
    for (int axis = 0; axis < kept.rank(); ++axis) {
      if (contains(axes, axis) == reduced) order.push_back(axis);
    }
  }
  return order;
}

Tensor Reduction::flatten(const Tensor& x) const {
  const Tensor ordered = permute_axes(name, x, reduced_last());
  Shape lanes;
  for (const std::int64_t size : kept) {
    if (size != 1) lanes.push_back(size);
  }
  return reshape_to(name, ordered, joined(name, lanes, count));
}

Tensor Reduction::unflatten(const Tensor& lanes, const Shape& input) const {
  const Axes order = reduced_last();
  Shape ordered;
  for (const std::int64_t axis : order) ordered.push_back(input[axis]);
  return permute_axes(name, reshape_to(name, lanes, ordered), inverse_of(order));
}

Tensor Reduction::fold(Fold how, const Program& program, std::span<const Argument> inputs,
                       const Shape& space, DType dtype) const {
  Shape distinct = space;
  for (int axis = 0; axis < space.rank(); ++axis) {
    distinct[axis] = contains(axes, axis) ? 1 : space[axis];
  }
  const Tensor results =
      allocate(name, distinct, dtype, std::ranges::find_if(inputs, &Argument::view)->view->device);
  const View* output = Access::view(results);
  launch({name, &program, std::max(dtype, i64), space, numel_of(space), inputs, {&output, 1}, how});
  return expand_to(results, kept);
}

Tensor Reduction::extreme(Fold which, const Tensor& x) const {
  require_elements(x);
  const Tensor distinct = distinct_view(*Access::view(x));
  return fold(which, identity_program(), std::array{Argument::of(distinct)}, distinct.shape(),
              x.dtype());
}

void Reduction::require_elements(const Tensor& x) const {
  if (count == 0) {
    fail<ShapeError>(name, "the reduced axes must not be empty, got shape ", x.shape());
  }
}

}  // namespace leangrad::detail
