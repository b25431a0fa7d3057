// Every batch axis along which the factor repeats supplies more columns for the same matrix.
// Columns go through panels, so the workspace is a small part of the solution.
#include <algorithm>

#include "cuda/runtime/libraries.hpp"
#include "cuda/spaces.hpp"
#include "kernel/triangular_system.hpp"

namespace leangrad::detail {
namespace gpu {
namespace {

constexpr Index least_panel_elements = Index{1} << 17;
constexpr Index most_panel_elements = Index{1} << 25;
constexpr Index most_panel_columns = Index{1} << 18;

// The batched routine is made for many small matrices.
bool is_worth_batching(Index count, Index n) { return count > 8 || (count > 1 && n < 64); }

class PanelSolver {
 public:
  PanelSolver(const TriangularSystem& solve, const View& factor, const View& b, const View& x)
      : queue_("solve", x.device),
        solve_(solve),
        factor_(factor),
        x_(x),
        n_(x.shape[-2]),
        in_(moves_for(b, true)),
        out_(moves_for(x, false)) {
    const int rank = x.shape.rank();
    for (int axis = 0; axis < rank - 2; ++axis) {
      const Index factor_stride = broadcast_stride(factor, axis, rank);
      const Index order_stride =
          solve.permutation != nullptr ? broadcast_stride(*solve.permutation, axis, rank - 1) : 0;
      const bool repeats = factor_stride == 0 && order_stride == 0;
      add_axis(repeats ? in_.columns : in_.matrices, x.shape[axis],
               {broadcast_stride(b, axis, rank), order_stride});
      add_axis(repeats ? out_.columns : out_.matrices, x.shape[axis],
               {x.strides[axis], order_stride});
      if (!repeats) add_axis(factors_, x.shape[axis], {factor_stride});
    }
    add_axis(in_.columns, x.shape[-1], {broadcast_stride(b, rank - 1, rank), 0});
    add_axis(out_.columns, x.shape[-1], {1, 0});
  }

  void run() {
    const Index columns = in_.columns.count;
    const Index all = factors_.count * columns * n_;
    const Index room =
        is_in_place() ? all : std::clamp(all / 8, least_panel_elements, most_panel_elements);
    const Index width = std::clamp<Index>(room / n_, 1, std::min(columns, most_panel_columns));
    const Index most = width < columns ? 1 : std::min(factors_.count, most_in_batch);
    const Index group = std::clamp<Index>(room / (n_ * width), 1, most);
    Tensor panels;
    if (!is_in_place())
      panels = allocate(queue_.operation, group * width * n_, x_.dtype, x_.device);
    for (Index matrix = 0; matrix < factors_.count; matrix += group) {
      for (Index column = 0; column < columns; column += width) {
        if (is_in_place()) panels = make_view(x_, {}, {}, (matrix * columns + column) * n_);
        solve_group(*Access::view(panels), matrix, std::min(group, factors_.count - matrix), column,
                    std::min(width, columns - column));
      }
    }
  }

 private:
  // Whether the solution lies in memory as its panels would.
  bool is_in_place() const {
    const auto steps_by = [](const Space<2>& space, Index stride) {
      return space.rank == 0 || (space.rank == 1 && space.strides[0][0] == stride);
    };
    return out_.permutation == nullptr && x_.shape[-1] == 1 && steps_by(out_.columns, n_) &&
           steps_by(out_.matrices, out_.columns.count * n_);
  }

  MovePanels moves_for(const View& array, bool is_input) const {
    const View* order = is_input != solve_.permutes_result ? solve_.permutation : nullptr;
    return {array_of(array),
            {},
            is_input,
            order != nullptr ? elements_of<Index>(*order) : nullptr,
            {one_point<2>, n_, {array.strides[-2], order != nullptr ? order->strides[-1] : 0}},
            one_point<2>,
            0,
            0,
            0};
  }

  void solve_group(const View& panels, Index first, Index count, Index column, Index width) {
    for (MovePanels* moves : {&in_, &out_}) {
      moves->panels = array_of(panels);
      moves->first_matrix = first;
      moves->first_column = column;
      moves->width = width;
    }
    queue_.for_each(count * width * n_, in_);
    const Cublas& api = cublas(queue_.operation);
    if (panels.dtype == f32) {
      substitute<float>(api.cublasStrsm_64, api.cublasStrsmBatched_64, panels, first, count, width);
    } else {
      substitute<double>(api.cublasDtrsm_64, api.cublasDtrsmBatched_64, panels, first, count,
                         width);
    }
    if (!is_in_place()) queue_.for_each(count * width * n_, out_);
  }

  template <class T>
  void substitute(auto one, auto many, const View& panels, Index first, Index count,
                  Index width) const {
    const Stored stored = *storage_of(factor_);
    const auto with_triangles = [&](auto routine, auto factor, auto panel, auto... batch) {
      const T unscaled = 1;
      for (const Triangle& each : solve_.triangles) {
        queue_.check(routine(
            queue_.blas(), CUBLAS_SIDE_LEFT,
            each.upper != stored.is_row_major ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER,
            each.transposed != stored.is_row_major ? CUBLAS_OP_T : CUBLAS_OP_N,
            each.unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT, n_, width, &unscaled,
            factor, stored.leading, panel, n_, batch...));
      }
    };
    if (!is_worth_batching(count, n_)) {
      for (Index i = 0; i < count; ++i)
        with_triangles(one, elements_of<T>(factor_) + factors_.locate(first + i)[0],
                       elements_of<T>(panels) + i * width * n_);
      return;
    }
    Space<1> in_turn = one_point<1>;
    add_axis(in_turn, count, {width * n_});
    const auto factors = queue_.addresses(factor_, factors_, first, count);
    const auto sides = queue_.addresses(panels, in_turn, 0, count);
    with_triangles(many, reinterpret_cast<T**>(factors.data()), reinterpret_cast<T**>(sides.data()),
                   count);
  }

  LibraryQueue queue_;
  const TriangularSystem& solve_;
  const View& factor_;
  const View& x_;
  Index n_;
  MovePanels in_, out_;
  Space<1> factors_ = one_point<1>;
};

RedoSolve with_mul0(const TriangularSystem& solve, const View& b, const View& x) {
  const View* order = solve.permutation;
  const int rank = x.shape.rank();
  RedoSolve kernel{
      .b = array_of(b),
      .x = array_of(x),
      .factor = array_of(solve.factor),
      .permutation = order != nullptr ? elements_of<Index>(*order) : nullptr,
      .permutes_result = solve.permutes_result,
      .columns = {one_point<4>,
                  x.shape[-2],
                  {b.strides[-2], x.strides[-2], 0, order != nullptr ? order->strides[-1] : 0}},
      .walks = {},
      .walk_count = 0};
  for (int axis = 0; axis < rank - 2; ++axis) {
    add_axis(kernel.columns, x.shape[axis],
             {broadcast_stride(b, axis, rank), x.strides[axis],
              broadcast_stride(solve.factor, axis, rank),
              order != nullptr ? broadcast_stride(*order, axis, rank - 1) : 0});
  }
  add_axis(kernel.columns, x.shape[-1], {broadcast_stride(b, rank - 1, rank), 1, 0, 0});
  for (const Triangle& each : solve.triangles)
    kernel.walks[kernel.walk_count++] = walk_of(each, solve.factor);
  return kernel;
}

}  // namespace

}  // namespace gpu

void primitive::Solve::on_cuda(Views reads, Views writes) const {
  const TriangularSystem solve(*this, reads);
  const View &b = *reads[1], &x = *writes[0];
  const Tensor factor = gpu::readable_matrices(name, solve.factor);
  gpu::PanelSolver(solve, *Access::view(factor), b, x).run();
  if (zeros == Zeros::absorbing)
    gpu::Queue(name, x.device).for_each(x.numel / x.shape[-2], gpu::with_mul0(solve, b, x));
}

}  // namespace leangrad::detail
