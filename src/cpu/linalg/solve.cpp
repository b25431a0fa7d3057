// Every batch axis along which the factor repeats supplies more columns for the same matrix.
// Columns go through a small panel, so the workspace does not grow with their number.
#include <algorithm>
#include <array>
#include <cmath>
#include <memory>

#include "core/layout.hpp"
#include "cpu/dispatch.hpp"
#include "cpu/linalg/absorbing_zeros.hpp"
#include "cpu/linalg/batch_axes.hpp"
#include "cpu/pointwise/cell.hpp"
#include "cpu/threads.hpp"
#include "kernel/triangular_system.hpp"

namespace leangrad::detail {
namespace {

constexpr std::size_t most_columns = 64;
// Tiny matrices with one or two columns cannot fill a panel, so this many of them share one.
constexpr std::int64_t group_size = 8;
constexpr std::int64_t largest_tiny = 16;

template <class T>
class BatchSolver {
 public:
  BatchSolver(const TriangularSystem& solve, const View& b, const View& x)
      : solve_(solve), b_(b), x_(x), n_(x.shape[-2]) {
    const int rank = x.shape.rank();
    for (int axis = 0; axis < rank - 2; ++axis) {
      const std::int64_t factor_stride = broadcast_stride(solve.factor, axis, rank);
      const std::int64_t order_stride =
          solve.permutation != nullptr ? broadcast_stride(*solve.permutation, axis, rank - 1) : 0;
      (factor_stride == 0 && order_stride == 0 ? columns_ : matrices_)
          .add(x.shape[axis],
               {broadcast_stride(b, axis, rank), x.strides[axis], factor_stride, order_stride});
    }
    columns_.add(x.shape[-1], {b.strides[-1], 1, 0, 0});
  }

  void run() const {
    if (n_ <= largest_tiny && columns_.count() <= 2 && matrices_.count() >= group_size) {
      run_in_groups();
    } else {
      run_in_panels();
    }
    if (solve_.zeros == Zeros::absorbing && may_have_nan(x_.dtype, x_.data, 1, x_.numel, 0)) {
      redo_nan_columns();
    }
  }

 private:
  enum Array : std::uint8_t { in_b, in_x, in_factor, in_permutation };
  using Offsets = BatchAxes<4>::Offsets;

  double work_for(std::int64_t columns) const {
    return static_cast<double>(columns) * static_cast<double>(n_ * (n_ + 16));
  }

  void run_in_panels() const {
    const TypedKernels& kernels = kernels_for(x_.dtype);
    const auto kernel = columns_.count() > kernels.narrow.columns ? kernels.wide : kernels.narrow;
    const std::int64_t panels = divide_up(columns_.count(), kernel.columns);
    const std::int64_t pieces = matrices_.count() * panels;
    const double work = work_for(pieces * kernel.columns);
    share_out("solve", pieces, work, [&](std::int64_t begin, std::int64_t end) {
      const auto room = std::make_unique<CacheLine[]>(
          static_cast<std::size_t>(n_ * kernel.columns) * sizeof(T) / sizeof(CacheLine) + 1);
      for (std::int64_t piece = begin; piece < end; ++piece) {
        solve_panel(kernel, piece / panels, piece % panels * kernel.columns,
                    reinterpret_cast<T*>(room.get()));
      }
    });
  }

  void run_in_groups() const {
    const double work = work_for(matrices_.count() * columns_.count());
    const std::int64_t groups = divide_up(matrices_.count(), group_size);
    share_out("solve", groups, work, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t group = begin; group < end; ++group) {
        for (std::int64_t column = 0; column < columns_.count(); ++column) {
          solve_group(group * group_size, column);
        }
      }
    });
  }

  void redo_nan_columns() const {
    const std::int64_t count = matrices_.count() * columns_.count();
    share_out("solve", count, work_for(count), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        redo_if_nan(columns_.locate(i % columns_.count(), matrices_.locate(i / columns_.count())));
      }
    });
  }

  void redo_if_nan(const Offsets& column) const {
    const Rows rows_of_b = rows(b_, column, !solve_.permutes_result);
    const Rows rows_of_x = rows(x_, column, solve_.permutes_result);
    const auto x = [&](std::int64_t i) -> T& { return elements(x_)[column[in_x] + rows_of_x[i]]; };
    bool has_nan = false;
    for (std::int64_t i = 0; i < n_ && !has_nan; ++i) has_nan = std::isnan(x(i));
    if (!has_nan) return;

    for (std::int64_t i = 0; i < n_; ++i) x(i) = elements(b_)[column[in_b] + rows_of_b[i]];
    for (const Triangle& triangle : solve_.triangles) {
      const T* factor = elements(solve_.factor) + column[in_factor];
      substitute_with_mul0(
          walk_of(triangle, solve_.factor), n_, [&](std::int64_t at) { return factor[at]; }, x,
          [&](std::int64_t i, double value) { x(i) = static_cast<T>(value); });
    }
  }

  // Lanes never mix, so those beyond `count` may hold anything.
  void solve_panel(const TypedKernels::Substitute& kernel, std::int64_t matrix, std::int64_t first,
                   T* panel) const {
    const Offsets corner = matrices_.locate(matrix);
    const std::int64_t width = kernel.columns;
    const std::int64_t count = std::min(width, columns_.count() - first);
    std::array<const T*, most_columns> from;
    std::array<T*, most_columns> to;
    for (std::int64_t c = 0; c < count; ++c) {
      const Offsets offsets = columns_.locate(first + c, corner);
      from[c] = elements(b_) + offsets[in_b];
      to[c] = elements(x_) + offsets[in_x];
    }

    const Rows rows_of_b = rows(b_, corner, !solve_.permutes_result);
    in_runs(count, [&](std::int64_t first_lane, auto lanes) {
      for (std::int64_t i = 0; i < n_; ++i) {
        const std::int64_t offset = rows_of_b[i];
        for (std::int64_t c = 0; c < lanes; ++c)
          panel[i * width + first_lane + c] = from[first_lane + c][offset];
      }
    });
    for (const Triangle& triangle : solve_.triangles) {
      const TriangleWalk walk = walk_of(triangle, solve_.factor);
      const T* factor = elements(solve_.factor) + corner[in_factor] + walk.corner;
      kernel.run({{factor, walk.down, walk.across},
                  n_,
                  walk.unit_diagonal,
                  panel + walk.first_row * width,
                  walk.row_step * width});
    }
    const Rows rows_of_x = rows(x_, corner, solve_.permutes_result);
    in_runs(count, [&](std::int64_t first_lane, auto lanes) {
      for (std::int64_t i = 0; i < n_; ++i) {
        const std::int64_t offset = rows_of_x[i];
        for (std::int64_t c = 0; c < lanes; ++c)
          to[first_lane + c][offset] = panel[i * width + first_lane + c];
      }
    });
  }

  // Eight columns at a time are few enough streams for the prefetcher.
  template <class Copy>
  static void in_runs(std::int64_t count, Copy copy) {
    std::int64_t c = 0;
    for (; c + 8 <= count; c += 8) copy(c, std::integral_constant<std::int64_t, 8>());
    for (; c < count; ++c) copy(c, std::integral_constant<std::int64_t, 1>());
  }

  using GroupRow = std::array<T, group_size>;
  using GroupFactors = std::array<const T*, group_size>;

  // Each lane has a matrix of its own. Lanes beyond the batch repeat its last one.
  void solve_group(std::int64_t first, std::int64_t column) const {
    std::array<Offsets, group_size> lanes;
    GroupFactors factors;
    std::array<GroupRow, largest_tiny> panel;
    const Offsets corner = columns_.locate(column);
    for (std::int64_t c = 0; c < group_size; ++c) {
      lanes[c] = matrices_.locate(std::min(first + c, matrices_.count() - 1), corner);
      factors[c] = elements(solve_.factor) + lanes[c][in_factor];
      prefetch_factor(first + group_size + c);
      const T* from = elements(b_) + lanes[c][in_b];
      const Rows rows_of_b = rows(b_, lanes[c], !solve_.permutes_result);
      for (std::int64_t i = 0; i < n_; ++i) panel[i][c] = from[rows_of_b[i]];
    }
    for (const Triangle& triangle : solve_.triangles) {
      substitute_group(triangle, factors, panel.data());
    }
    for (std::int64_t c = 0; c < group_size; ++c) {
      T* to = elements(x_) + lanes[c][in_x];
      const Rows rows_of_x = rows(x_, lanes[c], solve_.permutes_result);
      for (std::int64_t i = 0; i < n_; ++i) to[rows_of_x[i]] = panel[i][c];
    }
  }

  // The hardware does not follow reads that take turns among neighbouring matrices.
  void prefetch_factor(std::int64_t matrix) const {
    if (matrix >= matrices_.count()) return;
    const T* factor = elements(solve_.factor) + matrices_.locate(matrix)[in_factor];
    const std::int64_t stride = std::max(solve_.factor.strides[-2], solve_.factor.strides[-1]);
    for (std::int64_t i = 0; i < n_; ++i) __builtin_prefetch(factor + i * stride);
  }

  void substitute_group(const Triangle& triangle, const GroupFactors& factors,
                        GroupRow* panel) const {
    const TriangleWalk walk = walk_of(triangle, solve_.factor);
    for (std::int64_t i = 0; i < n_; ++i) {
      GroupRow x = panel[walk.first_row + i * walk.row_step];
      GroupRow* row = panel + walk.first_row;
      std::int64_t at = walk.corner + i * walk.down;
      for (std::int64_t j = 0; j < i; ++j, row += walk.row_step, at += walk.across) {
        for (std::int64_t c = 0; c < group_size; ++c) x[c] -= factors[c][at] * (*row)[c];
      }
      if (!walk.unit_diagonal) {
        for (std::int64_t c = 0; c < group_size; ++c) x[c] /= factors[c][at];
      }
      *row = x;
    }
  }

  // Where each row of a panel lies in a column of B or X.
  struct Rows {
    const std::int64_t* order;  // Null if they are in order.
    std::int64_t order_stride, stride;

    std::int64_t operator[](std::int64_t i) const {
      return (order != nullptr ? order[i * order_stride] : i) * stride;
    }
  };

  Rows rows(const View& array, const Offsets& member, bool is_permuted) const {
    const View* permutation = solve_.permutation;
    if (permutation == nullptr || !is_permuted) return {nullptr, 0, array.strides[-2]};
    return {reinterpret_cast<const std::int64_t*>(permutation->data) + member[in_permutation],
            permutation->strides[-1], array.strides[-2]};
  }

  static T* elements(const View& view) { return reinterpret_cast<T*>(view.data); }

  const TriangularSystem& solve_;
  const View& b_;
  const View& x_;
  std::int64_t n_;
  BatchAxes<4> matrices_;
  BatchAxes<4> columns_;
};

}  // namespace

void primitive::Solve::on_cpu(Views reads, Views writes) const {
  const TriangularSystem solve(*this, reads);
  const View &b = *reads[1], &x = *writes[0];
  if (x.dtype == f32) return BatchSolver<float>(solve, b, x).run();
  BatchSolver<double>(solve, b, x).run();
}

}  // namespace leangrad::detail
