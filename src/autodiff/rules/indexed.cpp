#include "autodiff/rules/indexed.hpp"

#include <array>
#include <utility>

#include "autodiff/rules/linear.hpp"
#include "autodiff/rules/pointwise.hpp"
#include "autodiff/tape/sweep.hpp"
#include "core/elements.hpp"
#include "core/memory/storage.hpp"
#include "kernel/run.hpp"

namespace leangrad::detail {
namespace {

struct Gather {
  const char* name;
  int axis;
  const Tensor& index;

  Tensor forward(const Tensor& x) const {
    require_same_device(name, x.device(), index.device());
    Tensor y = allocate(name, index.shape(), x.dtype(), x.device());
    run_primitive(primitive::Gather{axis}, {x, index}, {y});
    return y;
  }
  auto pullback(Capture& capture, const Tensor& /*x*/, const Tensor& /*y*/) const {
    return [axis = axis, index = capture.save(index)](const Tensor& dy, Gradients& gradients) {
      add_gathered(gradients, axis, *index, dy);
    };
  }
};

// The part of `x` that `index` covers, which is usually all of it.
Tensor covered_by(const Tensor& index, int axis, Tensor x) {
  for (int other = 0; other < x.dim(); ++other) {
    if (other != axis) x = slice_at("slice", x, {other}, index.shape()[other]);
  }
  return x;
}

bool has_one_for_each_row(const Tensor& index, int axis, Shape shape) {
  return std::exchange(shape[axis], 1) > 0 && index.shape() == shape;
}

// A scatter of one term into each row of zeros, as pointwise work that a plan can fuse.
Tensor one_hot_times(const char* name, const Tensor& term, const Tensor& index, int axis,
                     std::int64_t length) {
  Shape row;
  for (int i = axis; i < index.dim(); ++i) row.push_back(i == axis ? length : 1);
  // The comparison fuses with the rest only in the same dtype.
  const TensorOptions type{can_count_to(term.dtype(), length) ? term.dtype() : i64, term.device()};
  const Tensor positions =
      reshape_to(name, leangrad::arange(static_cast<double>(length), type), row);
  const std::array compared{Argument::of(positions), Argument::of(index)};
  const Tensor is_hit =
      pointwise({.program = program_of(fn::equal), .arguments = compared, .operation = name});
  const std::array chosen{Argument::of(is_hit), Argument::of(term), Argument::of(false)};
  return pointwise({.program = program_of(fn::select), .arguments = chosen, .operation = name});
}

// Records the sum. It is written to `result` afterwards, when nothing can fail.
struct ScatterAdd {
  const char* name;
  int axis;
  const Tensor& index;
  const Tensor& result;

  Tensor forward(const Tensor& /*total*/, const Tensor& /*term*/) const { return result; }
  auto pullback(Capture& capture, const Tensor& /*total*/, const Tensor& /*term*/,
                const Tensor& /*y*/) const {
    return [axis = axis, index = capture.save_if(capture.needs(1), index)](const Tensor& dy) {
      return std::array{
          dy, index ? gather_at("gather", covered_by(*index, axis, dy), axis, *index) : Tensor()};
    };
  }
};

}  // namespace

Tensor gather_at(const char* name, const Tensor& x, int axis, const Tensor& index) {
  return pick_elements(name, x, [&](const Tensor& from) {
    return apply_builtin(Gather{name, axis, index}, from);
  });
}

Tensor pick_elements(const char* name, const Tensor& x,
                     const std::function<Tensor(const Tensor&)>& pick) {
  const Tensor base = unexpanded(x);
  if (!base.defined()) return pick(x);
  const Tensor numbers = leangrad::arange(static_cast<double>(base.numel()), {i64, x.device()});
  const Tensor positions = pick(expand_to(reshape_to(name, numbers, base.shape()), x.shape()));
  const Tensor list = reshape_to(name, positions, positions.numel());
  return reshape_to(name,
                    apply_builtin(Gather{name, 0, list}, reshape_to(name, base, base.numel())),
                    positions.shape());
}

void add_gathered(Gradients& gradients, int axis, const Tensor& index, const Tensor& dy) {
  static_cast<Sweep&>(gradients).add_gathered(0, axis, index, dy);
}

void scatter_add_to(Tensor& total, const Shape& shape, int axis, const Tensor& index,
                    const Tensor& term, const char* name) {
  require_same_device(name, term.device(), index.device());
  if (total.defined()) require_same_device(name, total.device(), term.device());
  if (current_script() != 0 && !total.defined() && has_one_for_each_row(index, axis, shape)) {
    total = one_hot_times(name, term, index, axis, shape[axis]);
    return;
  }
  const Tensor result = writable(name, total, shape, term, is_recorded(std::array{term, index}));
  const Tensor target = covered_by(index, axis, result);
  Tensor sum = apply_builtin(ScatterAdd{name, axis, index, result}, total, term);
  if (term.numel() != 0)
    run_primitive(primitive::ScatterAdd{axis}, {term, index, target}, {target});
  total = std::move(sum);
}

}  // namespace leangrad::detail
