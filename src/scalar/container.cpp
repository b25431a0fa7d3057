#include "leangrad/scalar/container.hpp"

#include "core/fail.hpp"

namespace leangrad::detail {

void throw_wrong_size(const char* operation, const char* what, MatrixSize wanted,
                      MatrixSize given) {
  fail<ShapeError>(operation, what, " must be ", wanted.rows, " x ", wanted.columns, ", got ",
                   given.rows, " x ", given.columns);
}

}  // namespace leangrad::detail
