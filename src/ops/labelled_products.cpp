#include "ops/labelled_products.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <functional>
#include <initializer_list>
#include <numeric>
#include <utility>

#include "autodiff/rules/pointwise.hpp"
#include "autodiff/rules/views.hpp"
#include "core/layout.hpp"
#include "core/small_vector.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/views.hpp"
#include "ops/batched_products.hpp"

namespace leangrad::detail {
namespace {

int axis_labelled(const Labelled& x, Label label) {
  return static_cast<int>(std::ranges::find(x.labels, label) - x.labels.begin());
}

std::int64_t stride_along(const Labelled& x, Label label) {
  return x.tensor.strides()[axis_labelled(x, label)];
}

// `x` with its axes in the order in which `order` lists their labels.
Tensor sorted_by(const Labelled& x, const Labels& order) {
  Axes axes;
  for (const Label label : order) {
    if (const int axis = axis_labelled(x, label); axis < x.tensor.dim()) axes.push_back(axis);
  }
  return permute_axes("einsum", x.tensor, axes);
}

// The labels of `order` that are kept, on the elements of `x`.
Labelled with_labels(const Equation& equation, const Tensor& x, const Labels& order,
                     LabelSet kept) {
  Labels labels;
  Shape shape;
  for (const Label label : order) {
    if (!contains(kept, label)) continue;
    labels.push_back(label);
    shape.push_back(equation.sizes[label]);
  }
  return {reshape_to("einsum", x, shape), std::move(labels)};
}

const Program& product_program(std::size_t factors) {
  static constinit std::array<std::atomic<const Program*>, most_factors + 1> programs = {};
  return define_once(programs[factors], "einsum", factors, [](std::span<const Expr> in) {
    return std::accumulate(in.begin() + 1, in.end(), in[0], std::multiplies<>());
  });
}

using Holders = std::initializer_list<const Labelled*>;

// Of the runs of labels that all `holders` can view as one axis, the one that suits a matrix best:
// one with adjacent elements, since a matrix that has none is copied, or else the longest.
Labels best_run(const Equation& equation, const Labels& by_stride, Holders holders) {
  Labels best;
  std::pair<std::ptrdiff_t, double> best_merit;
  Labels run;
  for (const Label label : by_stride) {
    const auto continues_run = [&](const Labelled* x) {
      return stride_along(*x, run.back()) == stride_along(*x, label) * equation.sizes[label];
    };
    const auto is_adjacent = [&](const Labelled* x) { return stride_along(*x, label) == 1; };
    if (!run.empty() && !std::ranges::all_of(holders, continues_run)) run.clear();
    run.push_back(label);
    const std::pair merit(std::ranges::count_if(holders, is_adjacent),
                          equation.elements(set_of(run)));
    if (merit > best_merit) {
      best = run;
      best_merit = merit;
    }
  }
  return best;
}

// The labels of `group` that become one axis of the matrices. The others become batch axes, so
// nothing is copied. But thin matrices are slow to multiply, and a copy costs the less the more of
// the `multiplications` each of its elements takes part in.
Labels matrix_axis(const Equation& equation, LabelSet group, Holders holders,
                   double multiplications, bool takes_all) {
  Labels labels = labels_in(group);
  if (labels.size() < 2) return labels;
  const auto numel = [](const Labelled* x) { return x->tensor.numel(); };
  const Labelled& largest = **std::ranges::max_element(holders, {}, numel);
  std::ranges::sort(labels, std::greater(),
                    [&](Label label) { return std::pair(stride_along(largest, label), -label); });

  Labels run = best_run(equation, labels, holders);
  const auto is_broadcast = [](const Labelled* x) {
    return distinct_shape(*Access::view(x->tensor)) != x->tensor.shape();
  };
  const double uses = multiplications / static_cast<double>(largest.tensor.numel());
  const bool is_thin = equation.elements(set_of(run)) < std::clamp(uses, 8.0, 64.0);
  if (takes_all || (is_thin && std::ranges::none_of(holders, is_broadcast))) return labels;
  return run;
}

// The axes of a batch of matrices. Each of the last two stands for any number of labels.
struct MatrixLayout {
  const Equation& equation;
  const Labels &batch, &rows, &columns;

  Labels order() const {
    Labels all = batch;
    all.insert(all.end(), rows.begin(), rows.end());
    all.insert(all.end(), columns.begin(), columns.end());
    return all;
  }

  Shape shape_of(LabelSet present) const {
    Shape shape;
    for (const Label label : batch) {
      shape.push_back(contains(present, label) ? equation.sizes[label] : 1);
    }
    for (const Labels* merged : {&rows, &columns}) {
      shape.push_back(1);
      for (const Label label : *merged) shape[-1] *= equation.sizes[label];
    }
    return shape;
  }

  Tensor matrices_of(const Labelled& x, DType dtype) const {
    return cast(reshape_to("einsum", sorted_by(x, order()), shape_of(set_of(x.labels))), dtype);
  }
};

// The backends multiply only real matrices.
Tensor integer_product_to(const Tensor& a, const Tensor& b, const Shape& shape) {
  const auto with_unit_axis = [](const Tensor& x, int axis) {
    return reshape_to("einsum", x, with_axis("einsum", x.shape(), axis, 1));
  };
  const int rank = shape.rank();
  return pointwise_sum("einsum", product_program(2), with_axis("einsum", shape, rank - 1, 1),
                       with_unit_axis(a, rank), with_unit_axis(b, rank - 2));
}

Labelled pointwise_product(const Equation& equation, std::span<const Labelled> factors,
                           LabelSet kept, DType dtype) {
  // A factor that has every label is read as it lies. Otherwise the result's order is followed.
  LabelSet all = 0;
  for (const Labelled& factor : factors) all |= set_of(factor.labels);
  const auto whole = std::ranges::find(factors, all, [](auto& x) { return set_of(x.labels); });
  const Labels order = whole != factors.end() ? whole->labels : labels_in(all);

  SmallVector<Tensor, 4> aligned;
  DType widest = i64;
  for (const Labelled& factor : factors) {
    widest = std::max(widest, aligned.emplace_back(factor.aligned_with(order)).dtype());
  }
  if (widest != dtype) {
    Tensor& smallest = *std::ranges::min_element(aligned, {}, &Tensor::numel);
    smallest = cast(smallest, dtype);
  }
  SmallVector<Argument, 4> arguments;
  for (const Tensor& x : aligned) arguments.push_back(Argument::of(x));

  Shape sums;
  for (const Label label : order) {
    if (contains(kept, label) || !sums.empty()) {
      sums.push_back(contains(kept, label) ? equation.sizes[label] : 1);
    }
  }
  const Tensor product = pointwise({.program = product_program(factors.size()),
                                    .arguments = span_of(arguments),
                                    .summed_shape = kept != all ? &sums : nullptr});
  return with_labels(equation, product, order, kept);
}

Labelled matrix_product(const Equation& equation, const Labelled& a, const Labelled& b,
                        LabelSet kept, DType dtype) {
  const LabelSet in_a = set_of(a.labels);
  const LabelSet in_b = set_of(b.labels);
  // The last axis of einsum's result should be the one whose elements are adjacent.
  if ((kept & ~equation.result_labels()) == 0 && (in_b & ~in_a) != 0 &&
      (in_a & ~in_b) > (in_b & ~in_a)) {
    return matrix_product(equation, b, a, kept, dtype);
  }

  const LabelSet all = in_a | in_b;
  const auto axis_for = [&](LabelSet group, Holders holders) {
    const bool has_too_many_axes = std::popcount(all) >= max_rank;
    return matrix_axis(equation, group, holders, equation.elements(all), has_too_many_axes);
  };
  const Labels rows = axis_for(in_a & ~in_b, {&a});
  const Labels inner = axis_for(all & ~kept, {&a, &b});
  const Labels columns = axis_for(in_b & ~in_a, {&b});
  const Labels batch = labels_in(all & ~(set_of(rows) | set_of(inner) | set_of(columns)));

  const Tensor left = MatrixLayout{equation, batch, rows, inner}.matrices_of(a, dtype);
  const Tensor right = MatrixLayout{equation, batch, inner, columns}.matrices_of(b, dtype);
  const MatrixLayout result{equation, batch, rows, columns};
  const Shape shape = result.shape_of(kept);
  const Tensor product = is_floating_point(dtype) ? product_to(left, right, shape, Zeros::ordinary)
                                                  : integer_product_to(left, right, shape);
  return with_labels(equation, product, result.order(), kept);
}

// Whether matrix products are faster than a pointwise sum.
bool suits_matrices(const Equation& equation, const Labelled& a, const Labelled& b, LabelSet kept) {
  const LabelSet in_a = set_of(a.labels);
  const LabelSet in_b = set_of(b.labels);
  if (std::popcount(in_a | in_b) > max_rank) return true;  // Only they merge axes.

  std::array sides{equation.elements(in_a & ~in_b), equation.elements(in_b & ~in_a),
                   equation.elements(in_a & in_b & ~kept)};
  std::ranges::sort(sides);
  const bool is_outer = (in_a | in_b) == kept;
  if (sides[0] * sides[1] < (is_outer ? 8 : 10)) return false;
  if ((in_a & ~in_b) != 0 && (in_b & ~in_a) != 0) return true;

  // Matrices that are interleaved in memory would be copied, only to be read once by a vector.
  const Labelled& matrices = (in_a & ~in_b) != 0 ? a : b;
  return std::ranges::none_of(labels_in(in_a & in_b & kept),
                              [&](Label label) { return stride_along(matrices, label) == 1; });
}

}  // namespace

Tensor Labelled::aligned_with(const Labels& order) const {
  Shape shape;
  for (const Label label : order) {
    const int axis = axis_labelled(*this, label);
    if (axis < tensor.dim()) {
      shape.push_back(tensor.shape()[axis]);
    } else if (!shape.empty()) {
      shape.push_back(1);
    }
  }
  return reshape_to("einsum", sorted_by(*this, order), shape);
}

Labelled labelled_product(const Equation& equation, std::span<const Labelled> factors,
                          LabelSet kept, DType dtype) {
  return factors.size() == 2 && suits_matrices(equation, factors[0], factors[1], kept)
             ? matrix_product(equation, factors[0], factors[1], kept, dtype)
             : pointwise_product(equation, factors, kept, dtype);
}

}  // namespace leangrad::detail
