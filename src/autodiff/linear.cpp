#include "autodiff/linear.hpp"

#include <algorithm>

#include "autodiff/entry.hpp"
#include "autodiff/pointwise.hpp"
#include "core/storage.hpp"
#include "kernel/evaluate.hpp"
#include "kernel/launch.hpp"
#include "leangrad/autodiff/apply.hpp"

namespace leangrad::detail {
namespace {

const View& view(const Tensor& x) { return *Access::view(x); }

struct Expand {
  static constexpr const char* name = expand_name.data();
  const Shape& shape;

  Tensor forward(const Tensor& x) const { return broadcast_view(view(x), shape); }
  static auto pullback(Capture& /*capture*/, const Tensor& x, const Tensor& /*y*/) {
    return ProjectTo(x);
  }
};

struct Reshape {
  const char* name;
  const Shape& shape;

  Tensor forward(const Tensor& x) const {
    if (auto strides = reshaped_strides(view(x), shape)) {
      return make_view(view(x), shape, std::move(*strides));
    }
    return make_view(view(materialise(name, view(x))), shape, contiguous_strides(shape));
  }
  static auto pullback(Capture& /*capture*/, const Tensor& x, const Tensor& /*y*/) {
    return [input = ProjectTo(x)](const Tensor& dy) {
      return reshape_to("reshape", dy, input.shape());
    };
  }
};

struct Permute {
  const char* name;
  const Axes& order;

  Tensor forward(const Tensor& x) const {
    Shape shape;
    Strides strides;
    for (const std::int64_t axis : order) {
      shape.push_back(x.shape()[axis]);
      strides.push_back(x.strides()[axis]);
    }
    return make_view(view(x), std::move(shape), std::move(strides));
  }
  auto pullback(Capture& /*capture*/, const Tensor& /*x*/, const Tensor& /*y*/) const {
    Axes inverse = order;
    for (int axis = 0; axis < order.rank(); ++axis) inverse[order[axis]] = axis;
    return [inverse = PackedShape(inverse)](const Tensor& dy) {
      return permute_axes("permute", dy, inverse.unpack());
    };
  }
};

Tensor slice_elements(const Tensor& x, const SlicePosition& at, std::int64_t count) {
  return slice_view(view(x), static_cast<int>(at.axis), at.begin, count, at.step);
}

struct Slice {
  const char* name;
  SlicePosition position;
  std::int64_t count;

  Tensor forward(const Tensor& x) const { return slice_elements(x, position, count); }
  auto pullback(Capture& /*capture*/, const Tensor& /*x*/, const Tensor& /*y*/) const {
    return
        [at = position](const Tensor& dy, Gradients& gradients) { gradients.add_slice(0, at, dy); };
  }
};

struct Select {
  static constexpr auto name = "select";
  int axis;
  std::int64_t index;

  Tensor forward(const Tensor& x) const {
    Shape shape = x.shape();
    Strides strides = x.strides();
    shape.erase(axis);
    strides.erase(axis);
    return make_view(view(x), std::move(shape), std::move(strides), index * x.strides()[axis]);
  }
  auto pullback(Capture& /*capture*/, const Tensor& /*x*/, const Tensor& /*y*/) const {
    return [*this](const Tensor& dy, Gradients& gradients) {
      Shape shape = dy.shape();
      shape.insert(axis, 1);
      gradients.add_slice(0, {axis, index}, reshape_to("reshape", dy, shape));
    };
  }
};

// Records `total` plus a slice. The sum is written to `result` afterwards, when nothing can fail.
struct AddSlice {
  static constexpr auto name = "add_slice";
  SlicePosition position;
  const Tensor& result;

  Tensor forward(const Tensor& /*total*/, const Tensor& /*term*/) const { return result; }
  auto pullback(Capture& /*capture*/, const Tensor& /*total*/, const Tensor& term,
                const Tensor& /*y*/) const {
    return [at = position, count = term.size(position.axis)](const Tensor& dy) {
      return std::array{dy, slice_at("slice", dy, at, count)};
    };
  }
};

Shape with_unit_axes(Shape shape, AxisSet axes) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (contains(axes, axis)) shape[axis] = 1;
  }
  return shape;
}

struct Sum : Summation {
  Tensor forward(const Tensor& x) const {
    // A broadcast axis is read once: it multiplies the sums, or else it stays broadcast.
    const Shape distinct = distinct_shape(view(x));
    std::int64_t repeats = 1;
    for (int axis = 0; axis < x.dim(); ++axis) {
      if (contains(axes, axis) && distinct[axis] == 1) repeats *= x.shape()[axis];
    }
    const bool scales = repeats != 1 || divisor != 1;
    const DType widest = is_floating_point(dtype) ? f64 : i64;
    Tensor sums = allocate(name, with_unit_axes(distinct, axes), scales ? widest : dtype);
    const Tensor terms = distinct == x.shape() ? x : make_view(view(x), distinct, x.strides());
    copy_into(name, Argument::of(terms), view(sums));
    if (scales) sums = scaled(std::move(sums), repeats);

    if (const Shape kept = with_unit_axes(x.shape(), axes); sums.shape() != kept) {
      sums = broadcast_view(view(sums), kept);
    }
    return sums.shape() == shape ? sums : Reshape{name, shape}.forward(sums);
  }

  Tensor scaled(Tensor sums, std::int64_t repeats) const {
    if (repeats != 1) sums = pointwise(program_of(fn::mul), std::move(sums), repeats);
    if (divisor != 1) sums = pointwise(program_of(fn::div), std::move(sums), divisor);
    return sum_to(name, sums, sums.shape(), dtype);
  }

  auto pullback(Capture& /*capture*/, const Tensor& x, const Tensor& /*y*/) const {
    return [input = ProjectTo(x), axes = axes, divisor = divisor](Tensor dy) {
      const Shape shape = input.shape();
      if (divisor != 1) dy = pointwise(program_of(fn::div), dy, divisor);
      dy = sum_to("cast", dy, dy.shape(), input.dtype());
      if (dy.numel() != 1) dy = reshape_to("reshape", dy, with_unit_axes(shape, axes));
      return expand_to(dy, shape);
    };
  }
};

}  // namespace

Tensor filled(const Shape& shape, double value, DType dtype, Device device) {
  Tensor element = scalar(value, {.dtype = dtype, .device = device});
  return shape.empty() ? element : broadcast_view(view(element), shape);
}

Tensor expand_to(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : leangrad::apply(Expand{shape}, x);
}

Tensor reshape_to(const char* name, const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : leangrad::apply(Reshape{name, shape}, x);
}

Tensor permute_axes(const char* name, const Tensor& x, const Axes& order) {
  return std::is_sorted(order.begin(), order.end()) ? x : leangrad::apply(Permute{name, order}, x);
}

Tensor swap_axes(const char* name, const Tensor& x, int a, int b) {
  Axes order;
  for (int axis = 0; axis < x.dim(); ++axis) order.push_back(axis);
  std::swap(order[a], order[b]);
  return permute_axes(name, x, order);
}

Tensor slice_at(const char* name, const Tensor& x, const SlicePosition& position,
                std::int64_t count) {
  if (count == x.shape()[position.axis] && position.step > 0) return x;
  return leangrad::apply(Slice{name, position, count}, x);
}

Tensor select_at(const Tensor& x, int axis, std::int64_t index) {
  return leangrad::apply(Select{axis, index}, x);
}

Tensor band(const char* name, const Tensor& x, std::int64_t lowest, std::int64_t highest) {
  // Element (i, j) of a view with strides (-1, 1) depends on j - i alone.
  const std::int64_t rows = x.size(-2);
  const std::int64_t columns = x.size(-1);
  if (x.numel() == 0) return x;
  const Tensor diagonals = allocate(name, rows + columns - 1, boolean);
  for (std::int64_t k = 1 - rows; k < columns; ++k) {
    data_of<bool>(diagonals)[k + rows - 1] = lowest <= k && k <= highest;
  }
  const Tensor inside = make_view(view(diagonals), {rows, columns}, {-1, 1}, rows - 1);
  const std::array arguments{Argument::of(inside), Argument::of(x), Argument::of(false)};
  return pointwise({.program = program_of(fn::select), .arguments = arguments, .operation = name});
}

Tensor sum_over(const Tensor& x, const Summation& summation) {
  return leangrad::apply(Sum{summation}, x);
}

Tensor sum_to(const char* name, const Tensor& x, const Shape& shape, DType dtype) {
  if (x.shape() == shape && x.dtype() == dtype) return x;
  const int added = x.dim() - shape.rank();
  AxisSet axes = 0;
  for (int axis = 0; axis < x.dim(); ++axis) {
    if (axis < added || shape[axis - added] != x.shape()[axis]) axes |= 1U << axis;
  }
  return sum_over(x, {name, axes, shape, dtype});
}

void add_to(Tensor& total, Tensor& term) {
  // Recording can fail after the kernel has run, so tracked terms keep their buffers.
  const Program& add = program_of(fn::add);
  total = total.requires_grad() || term.requires_grad()
              ? pointwise(add, total, term)
              : pointwise(add, std::move(total), std::move(term));
}

void add_slice_to(Tensor& total, const Shape& shape, const SlicePosition& position,
                  const Tensor& term) {
  const char* name = AddSlice::name;
  if (!total.defined()) total = zeros(shape, {.dtype = term.dtype(), .device = term.device()});
  const Tensor result =
      is_overwritable(view(total)) ? untracked(total) : materialise(name, view(total));
  const Tensor part = slice_elements(result, position, term.size(position.axis));
  Tensor sum = leangrad::apply(AddSlice{position, result}, total, term);

  const std::array inputs{Argument::of(part), Argument::of(term)};
  const View* output = &view(part);
  launch(
      {name, &program_of(fn::add), term.dtype(), part.shape(), part.numel(), inputs, {&output, 1}});
  forget_contents(view(sum));
  total = std::move(sum);
}

}  // namespace leangrad::detail
