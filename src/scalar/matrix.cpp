#include "leangrad/scalar/matrix.hpp"

#include "core/fail.hpp"

namespace leangrad::detail {

void throw_wrong_product(const std::array<std::ptrdiff_t, 6>& sizes) {
  fail<ShapeError>("Real", "a product must have matching sizes, got ", sizes[0], " x ", sizes[1],
                   " times ", sizes[2], " x ", sizes[3], " into ", sizes[4], " x ", sizes[5]);
}

void throw_wrong_system(std::ptrdiff_t rows, std::ptrdiff_t columns, std::ptrdiff_t b_rows,
                        std::ptrdiff_t b_columns) {
  fail<ShapeError>("solve", "A must be square and have the rows of B, got ", rows, " x ", columns,
                   " and ", b_rows, " x ", b_columns);
}

void throw_oblong_lu(std::ptrdiff_t rows, std::ptrdiff_t columns) {
  fail<ShapeError>("LU", "the matrix must be square, got ", rows, " x ", columns);
}

void throw_zero_pivot(std::ptrdiff_t pivot) {
  fail<LinalgError>("LU", "the factors have no derivative where a pivot before the last is zero, ",
                    "as pivot ", pivot, " is");
}

void throw_blue_norm_at_zero() {
  fail<TapeError>("blueNorm",
                  "Eigen's formula has no second derivative where an element is zero. Use norm() "
                  "or hypotNorm()");
}

void throw_singular_matrix(std::ptrdiff_t pivot) {
  fail<LinalgError>("solve", "A must not be singular, but pivot ", pivot, " is zero");
}

LEANGRAD_MATRIX_ROUTINES(Real, template)
LEANGRAD_MATRIX_ROUTINES(Dual, template)
LEANGRAD_COMPLEX_MATRIX_ROUTINES(std::complex<Real>, template)
LEANGRAD_COMPLEX_MATRIX_ROUTINES(std::complex<Dual>, template)

}  // namespace leangrad::detail
