#include "leangrad/ops/sort.hpp"

#include <algorithm>
#include <bit>

#include "autodiff/rules/indexed.hpp"
#include "core/fail.hpp"
#include "core/memory/storage.hpp"
#include "kernel/run.hpp"
#include "leangrad/autodiff/apply.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/piecewise.hpp"
#include "leangrad/ops/views.hpp"
#include "ops/reductions/reduction.hpp"

namespace leangrad {

using namespace detail;

namespace {

Tensor first_positions(const char* name, const Tensor& x, const primitive::Order& ordering,
                       std::int64_t count) {
  Shape shape = x.shape();
  shape[ordering.axis] = count;
  Tensor positions = allocate(name, shape, i64, x.device());
  run_primitive(ordering, {x}, {positions});
  return positions;
}

Tensor recoded(const char* name, const Tensor& from, const Shape& shape, DType dtype) {
  Tensor to = allocate(name, shape, dtype, from.device());
  run_primitive(primitive::Recode{dtype != i64}, {from}, {to});
  return to;
}

// Contiguous indices below `bound`, as opaque bytes: the fewest whole ones that hold each.
Tensor narrowed(const char* name, const Tensor& indices, std::int64_t bound) {
  const std::int64_t width = divide_up(
      std::bit_width(static_cast<std::uint64_t>(std::max<std::int64_t>(bound - 1, 1))), 8);
  return recoded(name, make_view(*Access::view(indices), indices.numel(), 1),
                 {indices.numel(), width}, boolean);
}

struct Reorder {
  const char* name;
  int axis;
  const Tensor& indices;

  Tensor forward(const Tensor& x) const { return gather_at(name, x, axis, indices); }
  auto pullback(Capture& capture, const Tensor& x, const Tensor& /*y*/) const {
    return [axis = axis, bytes = capture.save(narrowed(name, indices, x.size(axis)))](
               const Tensor& dy, Gradients& gradients) {
      const Tensor indices = recoded("sort", *bytes, dy.numel(), i64);
      add_gathered(gradients, axis, reshape_to("sort", indices, dy.shape()), dy);
    };
  }
};

primitive::Order ordering_of(const char* name, const Tensor& x, std::int64_t axis,
                             bool descending) {
  return {checked_axis(name, axis, view_of(name, x).shape.rank()), descending, descending};
}

Sorted first_in_order(const char* name, const Tensor& x, const primitive::Order& ordering,
                      std::int64_t count) {
  const Tensor indices = first_positions(name, x, ordering, count);
  const auto reorder = [&](const Tensor& from) {
    return apply_builtin(Reorder{name, ordering.axis, indices}, from);
  };
  return {pick_elements(name, x, reorder), indices};
}

// Row-major positions within the `axes` of shape `some`, as positions within those of `all`.
Tensor among_all(Tensor rest, const Shape& some, const Shape& all, AxisSet axes) {
  Tensor positions = rest * 0;
  for (std::int64_t axis = all.rank() - 1, stride = 1; axis >= 0; --axis) {
    if (!contains(axes, axis)) continue;
    const Tensor outer = cast(floor(rest / some[axis]), i64);
    positions = positions + (rest - outer * some[axis]) * stride;
    rest = outer;
    stride *= all[axis];
  }
  return positions;
}

Tensor position_of_extreme(const Tensor& x, const Reduction& over, bool largest) {
  over.require_elements(x);
  // Along a broadcast axis the first index wins, so only that is searched.
  const Tensor distinct = distinct_view(*Access::view(x));
  const Reduction searched(over.name, distinct.shape(), over.axes, true);
  const Tensor lanes = searched.flatten(distinct);
  Tensor positions = first_positions(over.name, lanes, {lanes.dim() - 1, largest, true}, 1);
  if (searched.count != over.count)
    positions = among_all(positions, distinct.shape(), x.shape(), over.axes);
  return over.finish(expand_to(reshape_to(over.name, positions, searched.kept), over.kept));
}

}  // namespace

Sorted sort(const Tensor& x, std::int64_t axis, const SortOptions& options) {
  const primitive::Order ordering = ordering_of("sort", x, axis, options.descending);
  return first_in_order("sort", x, ordering, x.size(axis));
}

Tensor argsort(const Tensor& x, std::int64_t axis, const SortOptions& options) {
  const primitive::Order ordering = ordering_of("argsort", x, axis, options.descending);
  return first_positions("argsort", x, ordering, x.size(axis));
}

Sorted topk(const Tensor& x, std::int64_t k, std::int64_t axis, const TopkOptions& options) {
  const primitive::Order ordering = ordering_of("topk", x, axis, options.largest);
  if (k < 0 || k > x.size(axis)) {
    fail<ShapeError>("topk", "k must be in [0, ", x.size(axis), "], got ", k);
  }
  return first_in_order("topk", x, ordering, k);
}

Tensor argmax(const Tensor& x) { return position_of_extreme(x, {"argmax", x}, true); }

Tensor argmax(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return position_of_extreme(x, {"argmax", x, axes, options.keepdim}, true);
}

Tensor argmin(const Tensor& x) { return position_of_extreme(x, {"argmin", x}, false); }

Tensor argmin(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return position_of_extreme(x, {"argmin", x, axes, options.keepdim}, false);
}

}  // namespace leangrad
