/// @file
/// Matrices of single numbers. Nothing here is public.
#pragma once

#include <cstddef>
#include <vector>

namespace leangrad::detail {

/// A matrix in someone else's memory.
template <class T>
struct Strided {
  T* data;
  std::ptrdiff_t rows, columns;
  std::ptrdiff_t row_stride, column_stride;

  T& operator()(std::ptrdiff_t i, std::ptrdiff_t j) const {
    return data[i * row_stride + j * column_stride];
  }
  Strided transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  /// With its rows in the opposite order. It must have some.
  Strided flipped() const {
    return {&(*this)(rows - 1, 0), rows, columns, -row_stride, column_stride};
  }
  Strided block(std::ptrdiff_t i, std::ptrdiff_t j, std::ptrdiff_t height,
                std::ptrdiff_t width) const {
    return {&(*this)(i, j), height, width, row_stride, column_stride};
  }
  Strided<const T> read_only() const { return {data, rows, columns, row_stride, column_stride}; }
};

template <class T>
class ScratchMatrix {
 public:
  ScratchMatrix(std::ptrdiff_t rows, std::ptrdiff_t columns)
      : elements_(rows * columns), matrix_{elements_.data(), rows, columns, columns, 1} {}
  ScratchMatrix(const ScratchMatrix&) = delete;
  ScratchMatrix& operator=(const ScratchMatrix&) = delete;

  Strided<T> operator*() const { return matrix_; }
  Strided<const T> read_only() const { return matrix_.read_only(); }
  T& operator()(std::ptrdiff_t i, std::ptrdiff_t j) const { return matrix_(i, j); }

 private:
  std::vector<T> elements_;
  Strided<T> matrix_;
};

template <class T, class Visit>
void for_each_index(Strided<T> x, Visit visit) {
  for (std::ptrdiff_t i = 0; i < x.rows; ++i) {
    for (std::ptrdiff_t j = 0; j < x.columns; ++j) visit(i, j);
  }
}

}  // namespace leangrad::detail
