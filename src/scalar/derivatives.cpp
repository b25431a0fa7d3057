#include "leangrad/scalar/derivatives.hpp"

#include "core/fail.hpp"

namespace leangrad::detail {

void throw_wrong_size(const char* operation, const char* what, MatrixSize wanted,
                      MatrixSize given) {
  fail<ShapeError>(operation, what, " must be ", wanted.rows, " x ", wanted.columns, ", got ",
                   given.rows, " x ", given.columns);
}

void symmetrise(std::span<double> matrix, std::size_t n) {
  for (std::size_t i = 0; i < n; ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      matrix[i * n + j] = matrix[j * n + i] = matrix[i * n + j] / 2 + matrix[j * n + i] / 2;
    }
  }
}

}  // namespace leangrad::detail
