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

/// `U diag(values) V^T`, for random orthonormal columns.
inline Tensor with_singular_values(lg::Generator& rng, std::int64_t m, std::int64_t n,
                                   const std::vector<double>& values) {
  const std::int64_t k = std::ssize(values);
  return lg::matmul(lg::qr(lg::randn(rng, {m, k})).q * lg::tensor(values),
                    lg::transpose(lg::qr(lg::randn(rng, {n, k})).q));
}

/// `V diag(values) V^T`, for a random rotation.
inline Tensor with_eigenvalues(lg::Generator& rng, const std::vector<double>& values) {
  const Tensor q = lg::qr(lg::randn(rng, {values.size(), values.size()})).q;
  return symmetric_part(lg::matmul(q * lg::tensor(values), lg::transpose(q)));
}

using MatrixMap = std::function<Tensor(const Tensor&)>;

/// A central difference of `f` along `direction`, of fourth order.
inline Tensor difference_along(const MatrixMap& f, const Tensor& a, const Tensor& direction) {
  constexpr double step = 1e-3;
  const auto across = [&](double h) { return f(a + h * direction) - f(a - h * direction); };
  return (8 * across(step) - across(2 * step)) / (12 * step);
}

/// Whether it has a NaN, or else is within `tolerance` of `expected`.
inline bool is_right_or_nan(const Tensor& found, const Tensor& expected, double tolerance) {
  return lg::any(lg::isnan(found)).item<bool>() ||
         lg::amax(lg::abs(found - expected)).item() <= tolerance;
}

/// Holds `f` on a batch to `f` on each member, under every transform and beside a member of NaN.
inline void check_transforms(lg::Generator& rng, const MatrixMap& f, const Tensor& batch) {
  const Tensor a = batch[0], direction = lg::randn(rng, a.shape());
  const auto loss = [&](const Tensor& x) { return lg::sum(lg::sin(f(x))); };
  const Tensor gradients = lg::stack({lg::grad(loss)(a), lg::grad(loss)(batch[1])});
  CHECK_AGREES(lg::grad(loss)(batch), gradients, 1e-10);
  CHECK_AGREES(lg::vmap(f)(batch), f(batch), 1e-10);
  CHECK_AGREES(lg::vmap(lg::grad(loss))(batch), gradients, 1e-10);
  CHECK_AGREES(lg::grad([&](const Tensor& x) { return lg::sum(lg::vmap(loss)(x)); })(batch),
               gradients, 1e-10);
  const auto compiled = lg::compile(lg::grad(loss));
  CHECK_AGREES(lg::stack({compiled(a), compiled(batch[1])}), gradients, 1e-10);
  CHECK_AGREES(lg::grad(lg::compile(loss))(a), gradients[0], 1e-10);
  CHECK_AGREES(lg::grad(loss)(a.to(lg::f32)), gradients[0], 2e-4);
  CHECK_AGREES(lg::jvp(f, a, direction).tangent, difference_along(f, a, direction), 1e-7);
  CHECK_AGREES(lg::sum(lg::hessian(loss)(a) * direction, {-2, -1}),
               difference_along(lg::grad(loss), a, direction), 1e-6);

  const auto first = [&](const Tensor& x) { return lg::sum(lg::sin(f(x)[0])); };
  for (const double bad : {not_a_number, inf}) {
    const Tensor spoilt = lg::stack({a, lg::full(a.shape(), bad)});
    BOOST_CHECK(lg::all(lg::isnan(f(spoilt)[1])).item<bool>());
    CHECK_AGREES(lg::grad(first)(spoilt), lg::stack({gradients[0], 0 * a}), 1e-10);
  }
  const auto repeated = [&](const Tensor& x) {
    return lg::mean(f(lg::expand(x, {1'000'000'000, x.size(0), x.size(1)})));
  };
  CHECK_AGREES(lg::grad(repeated)(a), lg::grad([&](const Tensor& x) { return lg::mean(f(x)); })(a),
               1e-10);
}
