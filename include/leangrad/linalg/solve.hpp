/// @file
/// Linear systems. In every function the matrix comes first.
///
/// Batch axes broadcast in both directions, and each distinct matrix is factored once. Operands
/// meet in the wider dtype, and in f64 if both are integers. Except in lstsq(), the tape keeps the
/// factor, the solution only if the matrix needs a gradient, and never `b`. A NaN in the input
/// gives NaN, and no error.
/// @code
/// const lg::Tensor a = lg::tensor({{4.0, 1.0}, {1.0, 3.0}});
/// lg::Tensor x = lg::solve(a, lg::ones(2));                // [2]
/// lg::Tensor many = lg::solve(a, lg::ones({1000, 2, 1}));  // [1000, 2, 1], from one factorisation
/// lg::Tensor same = lg::cholesky_solve(lg::cholesky(a), lg::ones(2));
/// @endcode
#pragma once

#include <optional>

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
/// @param a Square matrices, `[..., n, n]`.
/// @param b `[..., n, k]`, whose batch axes broadcast with those of `a`; or one vector `[n]`. At
///   rank 2 or more it is always matrices, and never a batch of vectors.
/// @param options `{.left = false}` solves `X A = B`, for `b` of `[..., k, n]`.
/// @return `[..., n, k]`, or `[..., n]` for a vector.
/// @throws LinalgError If a matrix is singular to within rounding. The message gives its batch
///   index.
/// @throws ShapeError If the shapes do not fit.
Tensor solve(const Tensor& a, const Tensor& b, const SolveOptions& options = {});

/// solve() with a status for each matrix of `a`, in place of LinalgError.
Checked solve_ex(const Tensor& a, const Tensor& b, const SolveOptions& options = {});

/// Solves `A X = B` for a triangular `A`, by substitution.
/// @param a `[..., n, n]`. Only one triangle is read, and the gradient is zero in the other.
/// @param b As for solve().
/// @param options It has no default, so say which triangle, as in `{.upper = false}`.
/// @throws LinalgError If the diagonal has a zero, unless it counts as ones.
/// @throws ShapeError If the shapes do not fit.
Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options);

/// Solves `L L^T X = B`, given the Cholesky factor. Unlike in PyTorch, the factor comes first.
/// @param factor `L` from cholesky(), `[..., n, n]`. Its gradient is triangular.
/// @param b As for solve().
/// @param options With `{.upper = true}`, `factor` is `L^T`.
/// @throws LinalgError If the diagonal of the factor has a zero.
/// @throws ShapeError If the shapes do not fit.
Tensor cholesky_solve(const Tensor& factor, const Tensor& b, const TriangleOptions& options = {});

/// The inverse of `L L^T`, given the factor `L` from cholesky(). The gradient for that is
/// triangular.
/// @throws LinalgError If the diagonal of the factor has a zero.
Tensor cholesky_inverse(const Tensor& factor, const TriangleOptions& options = {});

/// Solves `A X = B`, given the factors of `A` from lu_factor(). The shapes are as for solve().
/// @throws LinalgError If the diagonal of `U` has a zero.
Tensor lu_solve(const LuFactors& factors, const Tensor& b, const LuSolveOptions& options = {});

/// Solves `A X = B`, given the two members of LuFactors.
/// @param lu Both triangles, `[..., n, n]`.
/// @param permutation In i64, `[..., n]`: the order of the rows, and not LAPACK's list of swaps.
/// @param b As for solve().
/// @param options The side that `A` is on, and whether it is transposed.
/// @throws DomainError If `permutation` does not hold each row once.
/// @throws LinalgError If the diagonal of `lu` has a zero.
Tensor lu_solve(const Tensor& lu, const Tensor& permutation, const Tensor& b,
                const LuSolveOptions& options = {});

/// Whether lstsq() takes a matrix of lower rank.
struct LstsqOptions {
  /// Whether to give `pinv(A) B`, the least-squares solution of least norm, at any rank.
  bool low_rank = false;
  /// The share of the largest singular value up to which one counts as zero, as PinvOptions::rtol.
  /// Giving it implies `low_rank`.
  std::optional<double> rcond = std::nullopt;
};

namespace detail {

/// Unlike a function with a default argument, it can be passed on, or used as a pointer, for calls
/// with two arguments.
struct LeastSquares {
  static Tensor plain(const Tensor& a, const Tensor& b) { return LeastSquares()(a, b); }
  using Plain = decltype(plain);

  Tensor operator()(const Tensor& a, const Tensor& b, const LstsqOptions& options = {}) const;
  constexpr operator Plain&() const { return plain; }
  constexpr Plain* operator&() const { return plain; }
};

}  // namespace detail

namespace without_adl {

/// `lstsq(a, b, options = {})`, the least-squares solution of `A X = B`.
///
/// `a` is `[..., m, n]`, and `b` is `[..., m, k]` or one vector `[m]`. The result is `[..., n, k]`,
/// or `[..., n]` for a vector. If `m < n`, it is the exact solution of least norm.
///
/// By default it goes through qr(), and `a` must have full rank. With LstsqOptions it goes through
/// svd(), takes any rank, and has the derivatives of pinv().
/// @throws LinalgError If, by default, a matrix is within rounding of a lower rank.
/// @throws DomainError If `rcond` is negative or NaN.
/// @throws ShapeError If the shapes do not fit.
inline constexpr detail::LeastSquares lstsq;

}  // namespace without_adl
using namespace without_adl;

}  // namespace leangrad
