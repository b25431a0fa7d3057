#include "autodiff/rules/linear.hpp"

#include <algorithm>

#include "autodiff/rules/pointwise.hpp"
#include "core/memory/copies.hpp"
#include "core/memory/storage.hpp"
#include "kernel/evaluate.hpp"
#include "kernel/launch.hpp"
#include "kernel/record/step_recorder.hpp"
#include "leangrad/autodiff/apply.hpp"

namespace leangrad::detail {
namespace {

// Records `total` plus a part. The sum is written to `result` afterwards, when nothing can fail.
struct AddPart {
  static constexpr auto name = "add_slice";
  const Part& part;
  const Tensor& result;

  Tensor forward(const Tensor& /*total*/, const Tensor& /*term*/) const { return result; }
  auto pullback(Capture& capture, const Tensor& /*total*/, const Tensor& /*term*/,
                const Tensor& /*y*/) const {
    return [part = capture.keep(part, heap_bytes_of(part.slices))](const Tensor& dy) {
      // If reshaping copies, the copy is passed on, so that the next part need not.
      const Tensor reshaped = reshape_to("reshape", dy, part->shape);
      const bool is_copy = Access::view(reshaped)->storage != Access::view(dy)->storage;
      return std::array{is_copy ? reshape_to("reshape", reshaped, dy.shape()) : dy,
                        part->of(reshaped)};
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
    const Shape distinct = distinct_shape(*Access::view(x));
    std::int64_t repeats = 1;
    for (int axis = 0; axis < x.dim(); ++axis) {
      if (contains(axes, axis) && distinct[axis] == 1) repeats *= x.shape()[axis];
    }
    const bool scales = repeats != 1 || divisor != 1;
    const DType widest = is_floating_point(dtype) ? f64 : i64;
    Tensor sums =
        allocate(name, with_unit_axes(distinct, axes), scales ? widest : dtype, x.device());
    const Tensor terms =
        distinct == x.shape() ? x : make_view(*Access::view(x), distinct, x.strides());
    copy_into(name, Argument::of(terms), *Access::view(sums));
    if (scales) sums = scaled(std::move(sums), repeats);

    if (const Shape kept = with_unit_axes(x.shape(), axes); sums.shape() != kept) {
      sums = broadcast_view(*Access::view(sums), kept);
    }
    return reshape_to(name, sums, shape);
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
  return shape.empty() ? element : broadcast_view(*Access::view(element), shape);
}

Tensor filled(const ProjectTo& type, double value) {
  return filled(type.shape(), value, type.dtype(), type.device());
}

Tensor band(const char* name, const Tensor& x, std::int64_t lowest, std::int64_t highest) {
  // Element (i, j) of a view with strides (-1, 1) depends on j - i alone.
  const std::int64_t rows = x.size(-2);
  const std::int64_t columns = x.size(-1);
  if (x.numel() == 0) return x;
  const Tensor diagonals = full(name, rows + columns - 1, {}, {boolean, x.device()});
  const std::int64_t first = std::max(lowest, 1 - rows);
  if (const std::int64_t last = std::min(highest, columns - 1); first <= last) {
    const Tensor kept = slice_view(*Access::view(diagonals), 0, first + rows - 1, last - first + 1);
    fill_elements(name, *Access::view(kept), Scalar::of(true));
  }
  Tensor inside = make_view(*Access::view(diagonals), {rows, columns}, {-1, 1}, rows - 1);
  // A small dense mask lets the kernel treat each matrix of a batch as one row.
  if (rows * columns <= 512) inside = materialise(name, *Access::view(inside));
  const std::array arguments{Argument::of(inside), Argument::of(x), Argument::of(false)};
  return pointwise({.program = program_of(fn::select), .arguments = arguments, .operation = name});
}

Tensor sum_over(const Tensor& x, const Summation& summation) {
  const Tensor base = unexpanded(x);
  if (!base.defined()) return apply_builtin(Sum{summation}, x);

  // Expanded axes that are not summed are expanded afterwards instead.
  const auto& [name, axes, shape, dtype, divisor] = summation;
  Shape terms = base.shape();
  for (int axis = 0; axis < x.dim(); ++axis) {
    terms[axis] = contains(axes, axis) ? x.shape()[axis] : terms[axis];
  }
  const Tensor sums = apply_builtin(Sum{{name, axes, with_unit_axes(terms, axes), dtype, divisor}},
                                    expand_to(base, terms));
  return reshape_to(name, expand_to(sums, with_unit_axes(x.shape(), axes)), shape);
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

Tensor writable(const char* name, Tensor& total, const Shape& shape, const Tensor& term,
                bool is_recorded) {
  if (!total.defined()) {
    total = allocate(name, shape, term.dtype(), term.device());
    // As a constant, the zeros would take all their memory while they are recorded.
    if (is_recorded) StepRecorder::current()->expect_parts(*Access::view(total));
    copy_into(name, Argument::of(0.0), *Access::view(total));
  }
  if (!is_overwritable(*Access::view(total))) return materialise(name, *Access::view(total));
  forget_contents(*Access::view(total));
  return untracked(total);
}

void add_part_to(Tensor& total, const Shape& shape, const Part& part, const Tensor& term) {
  const char* name = AddPart::name;
  const Tensor result = writable(name, total, shape, term, is_recorded({&term, 1}));
  const Tensor target = part.of(result);
  Tensor sum = apply_builtin(AddPart{part, result}, total, term);

  const std::array inputs{Argument::of(target), Argument::of(term)};
  const View* output = Access::view(target);
  launch(
      {name, &program_of(fn::add), term.dtype(), term.shape(), term.numel(), inputs, {&output, 1}});
  total = std::move(sum);
}

}  // namespace leangrad::detail
