// Every batch axis along which the factor repeats supplies more columns for the same matrix.
// Columns go through a small panel, so the workspace does not grow with their number.
#include <algorithm>
#include <array>
#include <memory>

#include "core/layout.hpp"
#include "cpu/batch.hpp"
#include "cpu/dispatch.hpp"
#include "cpu/linalg.hpp"
#include "cpu/threads.hpp"

namespace leangrad::detail {
namespace {

constexpr std::size_t most_columns = 64;

struct alignas(64) CacheLine {
  std::array<std::byte, 64> bytes;
};

template <class T>
class BatchSolver {
 public:
  BatchSolver(const Solve& solve, const View& b, const View& x)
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
    const TypedKernels& kernels = kernels_for(x.dtype);
    kernel_ = columns_.count() > kernels.narrow.columns ? kernels.wide : kernels.narrow;
    panels_ = divide_up(columns_.count(), kernel_.columns);
  }

  void run() const {
    const std::int64_t pieces = matrices_.count() * panels_;
    const double work =
        static_cast<double>(pieces * kernel_.columns) * static_cast<double>(n_ * (n_ + 16));
    share_out("solve", pieces, work, [&](std::int64_t begin, std::int64_t end) {
      const auto room = std::make_unique<CacheLine[]>(
          static_cast<std::size_t>(n_ * kernel_.columns) * sizeof(T) / sizeof(CacheLine) + 1);
      for (std::int64_t piece = begin; piece < end; ++piece) {
        solve_panel(piece / panels_, piece % panels_ * kernel_.columns,
                    reinterpret_cast<T*>(room.get()));
      }
    });
  }

 private:
  enum Array : std::uint8_t { in_b, in_x, in_factor, in_permutation };

  // Lanes never mix, so those beyond `count` may hold anything.
  void solve_panel(std::int64_t matrix, std::int64_t first, T* panel) const {
    const auto corner = matrices_.locate(matrix);
    const std::int64_t width = kernel_.columns;
    const std::int64_t count = std::min(width, columns_.count() - first);
    std::array<const T*, most_columns> from;
    std::array<T*, most_columns> to;
    for (std::int64_t c = 0; c < count; ++c) {
      const auto offsets = columns_.locate(first + c, corner);
      from[c] = reinterpret_cast<const T*>(b_.data) + offsets[in_b];
      to[c] = reinterpret_cast<T*>(x_.data) + offsets[in_x];
    }
    const View* permutation = solve_.permutation;
    const auto* order =
        permutation != nullptr
            ? reinterpret_cast<const std::int64_t*>(permutation->data) + corner[in_permutation]
            : nullptr;
    const auto row = [order, stride = order != nullptr ? permutation->strides[-1] : 0](
                         std::int64_t i, bool is_permuted) {
      return order != nullptr && is_permuted ? order[i * stride] : i;
    };

    in_groups(count, [&](std::int64_t first_lane, auto lanes) {
      for (std::int64_t i = 0, stride = b_.strides[-2]; i < n_; ++i) {
        const std::int64_t offset = row(i, !solve_.permutes_result) * stride;
        for (std::int64_t c = 0; c < lanes; ++c)
          panel[i * width + first_lane + c] = from[first_lane + c][offset];
      }
    });
    for (const Triangle& triangle : solve_.triangles) {
      substitute(triangle, reinterpret_cast<const T*>(solve_.factor.data) + corner[in_factor],
                 panel);
    }
    in_groups(count, [&](std::int64_t first_lane, auto lanes) {
      for (std::int64_t i = 0, stride = x_.strides[-2]; i < n_; ++i) {
        const std::int64_t offset = row(i, solve_.permutes_result) * stride;
        for (std::int64_t c = 0; c < lanes; ++c)
          to[first_lane + c][offset] = panel[i * width + first_lane + c];
      }
    });
  }

  // Eight columns at a time are few enough streams for the prefetcher.
  template <class Copy>
  static void in_groups(std::int64_t count, Copy copy) {
    std::int64_t c = 0;
    for (; c + 8 <= count; c += 8) copy(c, std::integral_constant<std::int64_t, 8>());
    for (; c < count; ++c) copy(c, std::integral_constant<std::int64_t, 1>());
  }

  // An upper triangle is a lower one, read from its last row and column.
  void substitute(const Triangle& triangle, const T* factor, T* panel) const {
    const std::int64_t down = solve_.factor.strides[triangle.transposed ? -1 : -2];
    const std::int64_t across = solve_.factor.strides[triangle.transposed ? -2 : -1];
    const std::int64_t width = kernel_.columns;
    if (triangle.upper == triangle.transposed) {
      return kernel_.run({{factor, down, across}, n_, triangle.unit_diagonal, panel, width});
    }
    kernel_.run({{factor + (n_ - 1) * (down + across), -down, -across},
                 n_,
                 triangle.unit_diagonal,
                 panel + (n_ - 1) * width,
                 -width});
  }

  const Solve& solve_;
  const View& b_;
  const View& x_;
  std::int64_t n_;
  BatchAxes<4> matrices_;
  BatchAxes<4> columns_;
  TypedKernels::Substitute kernel_;
  std::int64_t panels_;
};

}  // namespace

void solve_batch(const Solve& solve, const View& b, const View& x) {
  if (x.dtype == f32) return BatchSolver<float>(solve, b, x).run();
  BatchSolver<double>(solve, b, x).run();
}

}  // namespace leangrad::detail
