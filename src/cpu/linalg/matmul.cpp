// Shares a batch of matrix products among threads.
#include <algorithm>
#include <vector>

#include "core/layout.hpp"
#include "cpu/dispatch.hpp"
#include "cpu/linalg/absorbing_zeros.hpp"
#include "cpu/linalg/batch_axes.hpp"
#include "cpu/threads.hpp"
#include "kernel/primitive.hpp"

namespace leangrad::detail {
namespace {

// Each panel packs the whole of the other matrix again, so it must not be thin.
constexpr std::int64_t least_panel = 96;
constexpr std::int64_t most_panels = 16;
// Summed products with less than a quarter of this depth are stacked up to it.
constexpr std::int64_t stacked_depth = 256;

// A piece is one panel of one result: some of its rows, or else some of its columns.
template <class T>
class BatchProduct {
 public:
  BatchProduct(const View& a, const View& b, const View& out, Zeros zeros)
      : a_(first_matrix(a)),
        b_(first_matrix(b)),
        out_(out),
        rows_(out.shape[-2]),
        columns_(out.shape[-1]),
        depth_(a.shape[-1]),
        zeros_(zeros),
        multiply_(kernels_for(out.dtype).multiply),
        multiply_outer_(kernels_for(out.dtype).multiply_outer) {
    const int rank = out.shape.rank();
    for (int axis = 0; axis < rank - 2; ++axis) {
      (out.shape[axis] == 1 ? terms_ : results_)
          .add(std::max({a.shape[axis], b.shape[axis], out.shape[axis]}),
               {broadcast_stride(a, axis, rank), broadcast_stride(b, axis, rank)});
    }
  }

  void run() const {
    const double work = static_cast<double>(out_.numel) * static_cast<double>(depth_) *
                        static_cast<double>(terms_.count());
    const bool by_rows = rows_ >= columns_;
    const std::int64_t length = by_rows ? rows_ : columns_;
    const std::int64_t most = std::min(
        {tasks_for(work) / results_.count(), length / least_panel, most_panels / results_.count()});
    const std::int64_t panel =
        divide_up(divide_up(length, std::max<std::int64_t>(most, 1)), 32) * 32;
    const std::int64_t panels = divide_up(length, panel);

    share_out("matmul", results_.count() * panels, work, [&](std::int64_t first, std::int64_t end) {
      std::int64_t result = first / panels;
      std::int64_t begin = first % panels * panel;
      for (std::int64_t piece = first; piece < end; ++piece) {
        const std::int64_t size = std::min(panel, length - begin);
        multiply_piece(result, by_rows ? begin : 0, by_rows ? 0 : begin, by_rows ? size : rows_,
                       by_rows ? columns_ : size);
        begin = (begin + size == length) ? 0 : begin + size;
        if (begin == 0) ++result;
      }
    });
  }

 private:
  static Matrix first_matrix(const View& view) {
    return {view.data, view.strides[-2], view.strides[-1]};
  }

  static Matrix matrix_at(const Matrix& first, std::int64_t offset) {
    return {static_cast<const T*>(first.data) + offset, first.row_stride, first.column_stride};
  }

  void multiply_piece(std::int64_t result, std::int64_t row, std::int64_t column, std::int64_t rows,
                      std::int64_t columns) const {
    const auto corner = results_.locate(result, {row * a_.row_stride, column * b_.column_stride});
    T* out = reinterpret_cast<T*>(out_.data) + (result * rows_ + row) * columns_ + column;
    const auto term_at = [&](std::int64_t term) {
      const auto [a, b] = terms_.locate(term, corner);
      return Product{rows, columns,  depth_,  matrix_at(a_, a), matrix_at(b_, b),
                     out,  columns_, term > 0};
    };
    if (terms_.count() * depth_ == 1 && columns > 1 && b_.column_stride == 1) {
      if (!multiply_outer_(term_at(0))) return;
    } else if (terms_.count() > 1 && 4 * depth_ < stacked_depth && std::min(rows, columns) > 8) {
      stack_and_multiply(term_at);
    } else {
      for (std::int64_t term = 0; term < terms_.count(); ++term) multiply_(term_at(term));
    }
    if (zeros_ == Zeros::absorbing && may_have_nan(out_.dtype, out, rows, columns, columns_)) {
      redo_with_mul0<T>(terms_.count(), term_at);
    }
  }

  // A sum of thin products is one product of their stacked operands.
  template <class TermAt>
  void stack_and_multiply(const TermAt& term_at) const {
    std::vector<T> left;
    std::vector<T> right;
    const auto append = [](std::vector<T>& stack, const void* data, std::int64_t first,
                           std::int64_t count, std::int64_t stride) {
      for (std::int64_t i = 0; i < count; ++i) {
        stack.push_back(static_cast<const T*>(data)[first + i * stride]);
      }
    };
    for (std::int64_t term = 0; term < terms_.count(); left.clear(), right.clear()) {
      Product stacked = term_at(term);
      for (stacked.depth = 0; stacked.depth < stacked_depth && term < terms_.count();
           stacked.depth += depth_) {
        const Product thin = term_at(term++);
        for (std::int64_t k = 0; k < depth_; ++k) {
          append(left, thin.a.data, k * thin.a.column_stride, thin.rows, thin.a.row_stride);
          append(right, thin.b.data, k * thin.b.row_stride, thin.columns, thin.b.column_stride);
        }
      }
      stacked.a = {left.data(), 1, stacked.rows};
      stacked.b = {right.data(), stacked.columns, 1};
      multiply_(stacked);
    }
  }

  Matrix a_, b_;
  const View& out_;
  std::int64_t rows_, columns_, depth_;
  Zeros zeros_;
  void (*multiply_)(const Product&);
  bool (*multiply_outer_)(const Product&);
  BatchAxes<2> results_;
  BatchAxes<2> terms_;
};

}  // namespace

void primitive::Matmul::on_cpu(Views reads, Views writes) const {
  const View &a = *reads[0], &b = *reads[1], &out = *writes[0];
  if (out.dtype == f32) return BatchProduct<float>(a, b, out, zeros).run();
  BatchProduct<double>(a, b, out, zeros).run();
}

}  // namespace leangrad::detail
