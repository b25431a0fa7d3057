// Well-conditioned matrices, and the four solvers behind one signature.
#pragma once

#include "support.hpp"

/// Far from singular and far from symmetric. Its rows need pivoting.
inline Tensor general_matrices(lg::Generator& rng, Shape shape, std::int64_t n) {
  shape.push_back(n);
  shape.push_back(n);
  return lg::randn(rng, shape) / std::sqrt(4.0 * static_cast<double>(n)) +
         2 * lg::flip(lg::eye(n), 0);
}

/// Each of its triangles is far from singular, and its symmetric part is positive definite.
inline Tensor dominant_matrices(lg::Generator& rng, const Shape& batch, std::int64_t n) {
  return lg::flip(general_matrices(rng, batch, n), -2);
}

inline Tensor symmetric_part(const Tensor& a) { return (a + lg::transpose(a)) / 2; }

/// A rotation of the rows, for each matrix.
inline Tensor rotation_for(const Tensor& a) {
  const std::int64_t n = a.size(-1);
  const Tensor rows = lg::arange(1, n + 1, {lg::i64, a.device()});
  Shape shape = a.shape();
  shape.erase(-1);
  return lg::expand(lg::where(rows == n, 0, rows), shape);
}

struct Solver {
  const char* name;
  Tensor (*solve)(const Tensor& a, const Tensor& b);
  /// The matrix that `a` stands for, from plain operations.
  Tensor (*matrix)(const Tensor& a);
};

inline std::vector<Solver> solvers() {
  using In = const Tensor&;
  return {
      {"solve", [](In a, In b) { return lg::solve(a, b); }, [](In a) { return a; }},
      {"solve_triangular", [](In a, In b) { return lg::solve_triangular(a, b, {.upper = false}); },
       [](In a) { return lg::tril(a); }},
      {"cholesky_solve", [](In a, In b) { return lg::cholesky_solve(a, b); },
       [](In a) { return lg::matmul(lg::tril(a), lg::transpose(lg::tril(a))); }},
      {"lu_solve",
       [](In a, In b) {
         return lg::lu_solve({a, rotation_for(a)}, b);
       },
       [](In a) {
         const Tensor product = lg::matmul(lg::tril(a, -1), lg::triu(a)) + lg::triu(a);
         return lg::cat({lg::slice(product, -2, -1, INT64_MAX), lg::slice(product, -2, 0, -1)}, -2);
       }},
  };
}
