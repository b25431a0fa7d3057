#include "core/fail.hpp"
#include "leangrad/interop/solvers/failures.hpp"

namespace leangrad::detail::solvers {

void throw_not_computed(const char* solver) {
  fail<LinalgError>(solver, "it must be given a matrix by compute() or factorize() first");
}

void throw_not_square(const char* solver, std::ptrdiff_t rows, std::ptrdiff_t columns) {
  fail<ShapeError>(solver, "the matrix must be square, got ", rows, " x ", columns);
}

void throw_failed_factor(const char* solver) {
  fail<LinalgError>(solver, "the factorisation has failed, as info() says, so it has no factors");
}

void throw_wrong_guess(std::ptrdiff_t rows, std::ptrdiff_t columns, std::ptrdiff_t wanted_rows,
                       std::ptrdiff_t wanted_columns) {
  fail<ShapeError>("solveWithGuess", "the guess must be ", wanted_rows, " x ", wanted_columns,
                   ", got ", rows, " x ", columns);
}

void throw_unconverged(const char* solver, const char* solve, double error, double tolerance) {
  fail<LinalgError>(solver, solve, " must converge, but its error is ", error,
                    " where the tolerance is ", tolerance);
}

void throw_dependent_columns(const char* solver) {
  fail<LinalgError>(solver,
                    "least squares has a derivative only if the columns are independent. Use an "
                    "SVD's solve()");
}

void throw_no_vectors(const char* solver) {
  fail<LinalgError>(solver, "the eigenvectors have not been computed");
}

void throw_tied_schur(const char* solver) {
  fail<LinalgError>(solver,
                    "a Schur form has no derivative where eigenvalues are equal. For a symmetric "
                    "matrix use SelfAdjointEigenSolver");
}

void throw_singular_pencil() {
  fail<LinalgError>("RealQZ", "a derivative needs a second matrix that is not singular");
}

void throw_unlike_clouds() {
  fail<ShapeError>("umeyama", "the two matrices of points must have the same size");
}

}  // namespace leangrad::detail::solvers
