#include "cpu/matmul.hpp"

#include <algorithm>
#include <new>

#include "core/fail.hpp"
#include "core/layout.hpp"
#include "cpu/dispatch.hpp"
#include "cpu/threads.hpp"

namespace leangrad::detail {
namespace {

constexpr double least_work_per_task = 1 << 19;  // multiply-adds
// Each panel packs the whole of the other matrix again, so it must not be thin.
constexpr std::int64_t least_panel = 128;
constexpr std::int64_t most_panels = 16;

// The batch axes, as those that `out` has and those that are summed into it.
struct Batch {
  struct Axes {
    Shape sizes;
    Strides a, b;

    // Adds the offsets of the index'th pair of matrices.
    void locate(std::int64_t index, std::int64_t& a_offset, std::int64_t& b_offset) const {
      for (int axis = sizes.rank() - 1; axis >= 0; --axis) {
        a_offset += index % sizes[axis] * a[axis];
        b_offset += index % sizes[axis] * b[axis];
        index /= sizes[axis];
      }
    }
  };

  Batch(const View& a, const View& b, const View& out) {
    const int rank = out.shape.rank();
    for (int axis = 0; axis < rank - 2; ++axis) {
      Axes& axes = out.shape[axis] == 1 ? summed : kept;
      axes.sizes.push_back(std::max({a.shape[axis], b.shape[axis], out.shape[axis]}));
      axes.a.push_back(broadcast_stride(a, axis, rank));
      axes.b.push_back(broadcast_stride(b, axis, rank));
    }
  }

  Axes kept, summed;
};

Matrix matrix_at(const View& view, std::int64_t offset) {
  return {view.data + offset * static_cast<std::int64_t>(element_size(view.dtype)),
          view.strides[-2], view.strides[-1]};
}

}  // namespace

void multiply_batch(const View& a, const View& b, const View& out) {
  const Batch batch(a, b, out);
  const std::int64_t rows = out.shape[-2];
  const std::int64_t columns = out.shape[-1];
  const std::int64_t depth = a.shape[-1];
  const std::int64_t results = numel_of(batch.kept.sizes);
  const std::int64_t terms = numel_of(batch.summed.sizes);

  // A piece is one panel of one result: some of its rows, or else some of its columns.
  const double work =
      static_cast<double>(out.numel) * static_cast<double>(depth) * static_cast<double>(terms);
  const auto wanted =
      static_cast<std::int64_t>(std::clamp<double>(work / least_work_per_task, 1, max_tasks));
  const bool by_rows = rows >= columns;
  const std::int64_t length = by_rows ? rows : columns;
  const std::int64_t most = std::min({wanted / results, length / least_panel, most_panels});
  const std::int64_t panel = divide_up(divide_up(length, std::max<std::int64_t>(most, 1)), 16) * 16;
  const std::int64_t panels = divide_up(length, panel);
  const std::int64_t pieces = results * panels;
  const std::int64_t pieces_per_task = divide_up(pieces, wanted);

  const auto multiply = kernels_for(out.dtype).multiply;
  const auto multiply_piece = [&](std::int64_t piece) {
    const std::int64_t result = piece / panels;
    const std::int64_t begin = piece % panels * panel;
    const std::int64_t size = std::min(panel, length - begin);
    const std::int64_t row = by_rows ? begin : 0;
    const std::int64_t column = by_rows ? 0 : begin;
    const std::int64_t out_offset = (result * rows + row) * columns + column;
    for (std::int64_t term = 0; term < terms; ++term) {
      std::int64_t a_offset = row * a.strides[-2];
      std::int64_t b_offset = column * b.strides[-1];
      batch.kept.locate(result, a_offset, b_offset);
      batch.summed.locate(term, a_offset, b_offset);
      multiply({by_rows ? size : rows, by_rows ? columns : size, depth, matrix_at(a, a_offset),
                matrix_at(b, b_offset),
                out.data + out_offset * static_cast<std::int64_t>(element_size(out.dtype)), columns,
                term > 0});
    }
  };

  try {
    parallel_for(divide_up(pieces, pieces_per_task), [&](std::int64_t task) {
      const std::int64_t end = std::min(pieces, (task + 1) * pieces_per_task);
      for (std::int64_t piece = task * pieces_per_task; piece < end; ++piece) multiply_piece(piece);
    });
  } catch (const std::bad_alloc&) {
    fail<OutOfMemory>("matmul", "the system refused the workspace for shapes ", a.shape, " and ",
                      b.shape);
  }
}

}  // namespace leangrad::detail
