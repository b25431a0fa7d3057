// Brings a batch of products to the fewest, largest calls of the backend.
#include "ops/batched_products.hpp"

#include <algorithm>
#include <utility>

#include "autodiff/rules/linear.hpp"
#include "autodiff/rules/pointwise.hpp"
#include "core/layout.hpp"
#include "core/memory/storage.hpp"
#include "kernel/evaluate.hpp"
#include "kernel/launch.hpp"
#include "kernel/run.hpp"

namespace leangrad::detail {
namespace {

constexpr const char* name = "matmul";

const View& view(const Tensor& x) { return *Access::view(x); }

bool repeats(const Tensor& x, int axis) { return x.shape()[axis] > 1 && x.strides()[axis] == 0; }

void keep_first(Tensor& x, int axis) { x = slice_view(view(x), axis, 0, 1); }

// sum_k a b_k = a sum_k b_k, where `a` repeats along a summed axis.
void factor_out(Tensor& a, int a_axis, Tensor& b, int b_axis) {
  if (!repeats(a, a_axis)) return;
  keep_first(a, a_axis);
  Shape summed = b.shape();
  summed[b_axis] = 1;
  b = sum_to(name, b, summed, b.dtype());
}

// Cuts each broadcast axis to one element. What the result repeats is cut from `shape`.
void drop_repeats(Tensor& a, Tensor& b, Shape& shape) {
  const int rows = shape.rank() - 2;
  const int columns = shape.rank() - 1;
  factor_out(a, columns, b, rows);
  factor_out(b, rows, a, columns);
  for (int axis = 0; axis < rows; ++axis) {
    if (shape[axis] != 1) continue;
    factor_out(a, axis, b, axis);
    factor_out(b, axis, a, axis);
  }
  for (int axis = 0; axis <= columns; ++axis) {
    if (repeats(a, axis)) keep_first(a, axis);
    if (repeats(b, axis)) keep_first(b, axis);
    if (axis < rows && shape[axis] != 1) shape[axis] = std::max(a.shape()[axis], b.shape()[axis]);
  }
  shape[rows] = a.shape()[rows];
  shape[columns] = b.shape()[columns];
}

Tensor transposed(const Tensor& x) { return swap_axes(name, x, x.dim() - 2, x.dim() - 1); }

// `x` with a batch axis merged into a matrix axis, or undefined if its strides do not allow that.
Tensor merged(const Tensor& x, int axis, int into) {
  Shape shape = x.shape();
  Strides strides = x.strides();
  if (shape[into] == 1) strides[into] = strides[axis];
  if (strides[axis] != shape[into] * strides[into]) return {};
  shape[into] *= std::exchange(shape[axis], 1);
  return make_view(view(x), shape, strides);
}

Tensor laid_out_for_backend(const Tensor& x) {
  const std::int64_t row_stride = x.shape()[-2] == 1 ? 1 : x.strides()[-2];
  const std::int64_t column_stride = x.shape()[-1] == 1 ? 1 : x.strides()[-1];
  return std::min(row_stride, column_stride) == 1 ? x : materialise(name, view(x));
}

std::int64_t summed_products(const Tensor& a, const Tensor& out) {
  std::int64_t count = 1;
  for (int axis = 0; axis < out.dim() - 2; ++axis) {
    count *= out.shape()[axis] == 1 ? a.shape()[axis] : 1;
  }
  return count;
}

// A long sum in f32 loses digits, so its blocks are added to `total` in f64.
void add_in_blocks(const Tensor& a, const Tensor& b, const Tensor& scratch, Zeros zeros,
                   Tensor& total) {
  const std::int64_t terms = summed_products(a, scratch);
  if (terms <= most_single_terms) {
    multiply_into(a, b, scratch, zeros);
    total = pointwise(program_of(fn::add), std::move(total), scratch);
    return;
  }
  int axis = 0;
  while (scratch.shape()[axis] != 1 || a.shape()[axis] == 1) ++axis;
  const std::int64_t size = a.shape()[axis];
  const std::int64_t step = std::max<std::int64_t>(most_single_terms / (terms / size), 1);
  for (std::int64_t begin = 0; begin < size; begin += step) {
    const std::int64_t count = std::min(step, size - begin);
    add_in_blocks(slice_view(view(a), axis, begin, count), slice_view(view(b), axis, begin, count),
                  scratch, zeros, total);
  }
}

}  // namespace

void multiply_into(const Tensor& a, const Tensor& b, const Tensor& out, Zeros zeros) {
  for (int axis = out.dim() - 3; axis >= 0; --axis) {
    const bool in_a = a.shape()[axis] > 1;
    const bool in_b = b.shape()[axis] > 1;
    if (in_a && in_b && out.shape()[axis] == 1) {
      // A summed batch joins the inner axis.
      const Tensor left = merged(a, axis, -1);
      const Tensor right = merged(b, axis, -2);
      if (left.defined() && right.defined()) return multiply_into(left, right, out, zeros);
    } else if (in_a && !in_b) {
      // A batch that shares `b` joins the rows.
      const Tensor left = merged(a, axis, -2);
      const Tensor tall = merged(out, axis, -2);
      if (left.defined() && tall.defined() && tall.is_contiguous()) {
        return multiply_into(left, b, tall, zeros);
      }
    } else if (in_b && !in_a && out.shape()[-1] == 1 && out.shape()[-2] > 1) {
      return multiply_into(transposed(b), transposed(a), transposed(out), zeros);
    }
  }
  if (out.dtype() == f32 && summed_products(a, out) > most_single_terms) {
    Tensor total = filled(out.shape(), 0, f64, out.device());
    add_in_blocks(a, b, out, zeros, total);
    return copy_into(name, Argument::of(total), view(out));
  }
  const Tensor left = laid_out_for_backend(a);
  const Tensor right = laid_out_for_backend(b);
  run_primitive(primitive::Matmul{zeros}, {left, right}, {out});
}

Tensor multiply_matrices(const Tensor& a, const Tensor& b, const Shape& shape, Zeros zeros) {
  require_same_device(name, a.device(), b.device());
  if (a.numel() == 0 || b.numel() == 0) return filled(shape, 0, a.dtype(), a.device());
  Tensor left = a;
  Tensor right = b;
  Shape distinct = shape;
  drop_repeats(left, right, distinct);
  const Tensor out = allocate(name, distinct, a.dtype(), a.device());
  multiply_into(left, right, out, zeros);
  return expand_to(out, shape);
}

}  // namespace leangrad::detail
