/// @file
/// Linear systems. The matrix comes first, as `[..., n, n]`.
///
/// `b` is `[..., n, k]`, or `[n]` alone, which gives `[..., n]`: a batch of vectors is never
/// guessed. Batch axes broadcast both ways, and each distinct matrix is factored once. The tape
/// keeps the factor, the solution only if the matrix needs a gradient, and never `b`.
///
/// A pivot that is zero, or that fails as in lu_factor(), throws LinalgError with its batch index.
/// NaN in gives NaN out.
#pragma once

#include "leangrad/linalg/factor.hpp"

namespace leangrad {

/// Which side the matrix is on.
struct SolveOptions {
  bool left = true;  ///< Whether to solve `A X = B`, or else `X A = B` for `b` of `[..., k, n]`.
};

/// How solve_triangular() reads its matrix.
struct TriangularOptions {
  bool upper = true;           ///< Which triangle holds it. The other is never read.
  bool left = true;            ///< Whether to solve `A X = B`, or else `X A = B`.
  bool transpose = false;      ///< Whether to solve with the transpose of that triangle.
  bool unitriangular = false;  ///< Whether the diagonal counts as ones, and is never read.
};

/// How lu_solve() uses its factors.
struct LuSolveOptions {
  bool left = true;      ///< Whether to solve `A X = B`, or else `X A = B`.
  bool adjoint = false;  ///< Whether to solve with the transpose of `A`.
};

/// Solves `A X = B` by LU factorisation with partial pivoting.
Tensor solve(const Tensor& a, const Tensor& b, const SolveOptions& options = {});

/// The same with a status for each member of `a`, in place of LinalgError.
Checked solve_ex(const Tensor& a, const Tensor& b, const SolveOptions& options = {});

/// Solves with a triangular matrix. Its gradient has the same triangle.
Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options);

/// Solves `L L^T X = B`, given the factor from cholesky(). Its gradient is triangular.
Tensor cholesky_solve(const Tensor& factor, const Tensor& b, const TriangleOptions& options = {});

/// The inverse of `L L^T`, given the factor from cholesky(). Its gradient is triangular.
Tensor cholesky_inverse(const Tensor& factor, const TriangleOptions& options = {});

/// Solves `A X = B`, given the factors of `A` from lu_factor().
Tensor lu_solve(const LuFactors& factors, const Tensor& b, const LuSolveOptions& options = {});

/// The same, given the two members of LuFactors.
Tensor lu_solve(const Tensor& lu, const Tensor& permutation, const Tensor& b,
                const LuSolveOptions& options = {});

/// The `X` that makes `A X - B` smallest, for `a` of `[..., m, n]`; and if `m < n`, the smallest
/// that makes it zero. It goes through qr(), and throws LinalgError if `a` is within rounding of
/// a lower rank.
Tensor lstsq(const Tensor& a, const Tensor& b);

}  // namespace leangrad
