#include "cpu/linalg/absorbing_zeros.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "cpu/dispatch.hpp"
#include "kernel/special/absorbing_product.hpp"

namespace leangrad::detail {
namespace {

constexpr std::int64_t redone_side = 256;

// A sum of outer products with mul0 for their terms. Missing data make NaN an ordinary input, so
// all that is finite still goes through the vector kernels, a stack of lines at a time.
class OuterProducts {
 public:
  OuterProducts(std::int64_t rows, std::int64_t columns)
      : rows_(rows),
        columns_(columns),
        left_(rows * redone_side),
        right_(columns * redone_side),
        sum_(rows * columns) {}

  template <class T>
  void add(const T* column, std::int64_t column_step, const T* row, std::int64_t row_step) {
    const std::span<double> a(&left_[depth_ * rows_], rows_);
    const std::span<double> b(&right_[depth_ * columns_], columns_);
    if (!copy_unless_zero(row, row_step, b) || !copy_unless_zero(column, column_step, a)) return;
    take_out_non_finite(a, columns_, b, 1);
    take_out_non_finite(b, 1, a, columns_);
    if (++depth_ == redone_side) add_stack();
  }

  std::span<const double> finish() {
    if (depth_ > 0) add_stack();
    return sum_;
  }

 private:
  template <class T>
  static bool copy_unless_zero(const T* from, std::int64_t step, std::span<double> line) {
    for (std::int64_t i = 0; i < std::ssize(line); ++i) line[i] = from[i * step];
    return std::ranges::any_of(line, [](double x) { return x != 0; });
  }

  // The strides are those of the sum along each line.
  void take_out_non_finite(std::span<double> line, std::int64_t stride,
                           std::span<const double> other, std::int64_t other_stride) {
    for (std::int64_t i = 0; i < std::ssize(line); ++i) {
      if (std::isfinite(line[i])) continue;
      for (std::int64_t j = 0; j < std::ssize(other); ++j) {
        sum_[i * stride + j * other_stride] += absorbing_product(line[i], other[j]);
      }
      line[i] = 0;
    }
  }

  void add_stack() {
    const Matrix left{left_.data(), 1, rows_};
    const Matrix right{right_.data(), columns_, 1};
    kernels_for(f64).multiply({rows_, columns_, depth_, left, right, sum_.data(), columns_, true});
    depth_ = 0;
  }

  std::int64_t rows_, columns_;
  std::int64_t depth_ = 0;
  std::vector<double> left_, right_, sum_;
};

}  // namespace

bool may_have_nan(DType dtype, const void* data, std::int64_t rows, std::int64_t columns,
                  std::int64_t row_stride) {
  if (columns == row_stride) columns *= std::exchange(rows, 1);
  const auto add = kernels_for(dtype).add_to_total[static_cast<std::size_t>(Opcode::copy)];
  double total = 0;
  for (std::int64_t i = 0; i < rows; ++i) {
    const Source row{static_cast<const std::byte*>(data) + i * row_stride * element_size(dtype),
                     false};
    add(row, row, row, {&total, static_cast<std::size_t>(columns), row.data});
  }
  return std::isnan(total);
}

template <class T>
void redo_with_mul0(std::int64_t products, const std::function<Product(std::int64_t)>& product_at) {
  const Product whole = product_at(0);
  const auto redo_tile = [&](std::int64_t row, std::int64_t column) {
    const std::int64_t rows = std::min(redone_side, whole.rows - row);
    const std::int64_t columns = std::min(redone_side, whole.columns - column);
    T* out = static_cast<T*>(whole.out) + row * whole.out_stride + column;
    if (!may_have_nan(dtype_of<T>, out, rows, columns, whole.out_stride)) return;

    OuterProducts terms(rows, columns);
    for (std::int64_t i = 0; i < products; ++i) {
      const Product each = product_at(i);
      const T* a = static_cast<const T*>(each.a.data) + row * each.a.row_stride;
      const T* b = static_cast<const T*>(each.b.data) + column * each.b.column_stride;
      for (std::int64_t k = 0; k < each.depth; ++k) {
        terms.add(a + k * each.a.column_stride, each.a.row_stride, b + k * each.b.row_stride,
                  each.b.column_stride);
      }
    }
    const std::span<const double> sums = terms.finish();
    for (std::int64_t i = 0; i < rows; ++i) {
      for (std::int64_t j = 0; j < columns; ++j) {
        T& element = out[i * whole.out_stride + j];
        if (std::isnan(element)) element = static_cast<T>(sums[i * columns + j]);
      }
    }
  };
  for (std::int64_t row = 0; row < whole.rows; row += redone_side) {
    for (std::int64_t column = 0; column < whole.columns; column += redone_side)
      redo_tile(row, column);
  }
}

template void redo_with_mul0<float>(std::int64_t, const std::function<Product(std::int64_t)>&);
template void redo_with_mul0<double>(std::int64_t, const std::function<Product(std::int64_t)>&);

}  // namespace leangrad::detail
