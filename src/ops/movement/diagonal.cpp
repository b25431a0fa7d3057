#include "leangrad/ops/diagonal.hpp"

#include <algorithm>

#include "autodiff/rules/indexed.hpp"
#include "autodiff/rules/linear.hpp"
#include "core/fail.hpp"
#include "core/memory/storage.hpp"
#include "kernel/launch.hpp"
#include "leangrad/autodiff/apply.hpp"
#include "leangrad/core/creation.hpp"

namespace leangrad {

using namespace detail;

namespace {

struct Line {
  std::int64_t offset;
  int row_axis, column_axis;
};

Tensor on_diagonal(const Tensor& x, const Line& line, const Shape& shape);

struct Diagonal : Line {
  static constexpr auto name = "diagonal";

  Tensor forward(const Tensor& x) const {
    Shape shape;
    Strides strides;
    for (int axis = 0; axis < x.dim(); ++axis) {
      if (axis == row_axis || axis == column_axis) continue;
      shape.push_back(x.shape()[axis]);
      strides.push_back(x.strides()[axis]);
    }
    const std::int64_t rows = x.shape()[row_axis];
    const std::int64_t columns = x.shape()[column_axis];
    const std::int64_t row = -std::clamp<std::int64_t>(offset, -rows, 0);
    const std::int64_t column = std::clamp<std::int64_t>(offset, 0, columns);
    shape.push_back(std::min(rows - row, columns - column));
    strides.push_back(x.strides()[row_axis] + x.strides()[column_axis]);
    return make_view(*Access::view(x), shape, strides,
                     row * x.strides()[row_axis] + column * x.strides()[column_axis]);
  }
  auto pullback(Capture& /*capture*/, const Tensor& x, const Tensor& /*y*/) const {
    return [line = Line{*this}, input = ProjectTo(x)](const Tensor& dy) {
      return on_diagonal(dy, line, input.shape());
    };
  }
};

struct OnDiagonal {
  static constexpr auto name = "diag";
  Diagonal diagonal;
  const Shape& shape;

  Tensor forward(const Tensor& x) const {
    Tensor matrix = detail::full(name, shape, Scalar::of(0), {x.dtype(), x.device()});
    copy_into(name, Argument::of(x), *Access::view(diagonal.forward(matrix)));
    return matrix;
  }
  auto pullback(Capture& /*capture*/, const Tensor& /*x*/, const Tensor& /*y*/) const {
    return [diagonal = diagonal](const Tensor& dy) { return apply_builtin(diagonal, dy); };
  }
};

Tensor on_diagonal(const Tensor& x, const Line& line, const Shape& shape) {
  return apply_builtin(OnDiagonal{{line}, shape}, x);
}

// A plan can make a large matrix in tiles of rows only if each row is asked for by itself.
bool is_better_gathered(const Tensor& x, const Line& line) {
  constexpr std::int64_t least_rows = 128;
  const std::int64_t rows = x.size(line.row_axis);
  return is_recorded({&x, 1}) && rows >= least_rows && line.offset >= 0 &&
         line.offset <= x.size(line.column_axis) - rows && x.numel() > 0;
}

Tensor gathered_diagonal(const Tensor& x, const Line& line) {
  const auto [offset, row_axis, column_axis] = line;
  const int rank = x.dim();
  const Tensor rows = move_axis("diagonal", move_axis("diagonal", x, row_axis, rank - 1),
                                column_axis - (row_axis < column_axis ? 1 : 0), rank - 1);
  const std::int64_t count = rows.size(-2);
  const Tensor columns = leangrad::arange(
      static_cast<double>(offset), static_cast<double>(offset + count), 1, {i64, x.device()});
  Shape shape = rows.shape();
  shape[rank - 1] = 1;
  const Tensor index = expand_to(reshape_to("diagonal", columns, {count, 1}), shape);
  return select_at(gather_at("diagonal", rows, rank - 1, index), rank - 1, 0);
}

const Tensor& matrices(const char* name, const Tensor& x) {
  if (view_of(name, x).shape.rank() < 2) {
    fail<ShapeError>(name, "the rank must be at least 2, got shape ", x.shape());
  }
  return x;
}

}  // namespace

Tensor tril(const Tensor& x, std::int64_t diagonal) {
  return band("tril", matrices("tril", x), INT64_MIN, diagonal);
}

Tensor triu(const Tensor& x, std::int64_t diagonal) {
  return band("triu", matrices("triu", x), diagonal, INT64_MAX);
}

Tensor diagonal(const Tensor& x, std::int64_t offset, std::int64_t row_axis,
                std::int64_t column_axis) {
  const int rank = matrices("diagonal", x).dim();
  checked_axes("diagonal", {row_axis, column_axis}, rank);
  const Diagonal rule{{offset, checked_axis("diagonal", row_axis, rank),
                       checked_axis("diagonal", column_axis, rank)}};
  if (is_better_gathered(x, rule)) return gathered_diagonal(x, rule);
  return pick_elements("diagonal", x,
                       [&](const Tensor& from) { return apply_builtin(rule, from); });
}

Tensor diag(const Tensor& x, std::int64_t offset) {
  if (view_of("diag", x).shape.rank() == 2) return diagonal(x, offset);
  if (x.dim() != 1) fail<ShapeError>("diag", "the rank must be 1 or 2, got shape ", x.shape());
  const std::int64_t size = x.numel() + std::abs(std::clamp(offset, -max_numel, max_numel));
  return on_diagonal(x, {offset, 0, 1}, {size, size});
}

}  // namespace leangrad
