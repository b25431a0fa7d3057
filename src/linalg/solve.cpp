#include "leangrad/linalg/solve.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/fail.hpp"
#include "leangrad/core/creation.hpp"
#include "leangrad/ops/diagonal.hpp"
#include "leangrad/ops/matmul.hpp"
#include "leangrad/ops/moments.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/sort.hpp"
#include "leangrad/ops/views.hpp"
#include "linalg/factored_matrix.hpp"
#include "linalg/matrices.hpp"
#include "ops/reduction.hpp"

namespace leangrad {

using namespace detail;

namespace {

using Kind = Form::Kind;

constexpr const char* not_singular = "A must not be singular";

// A caller's system as A X = B, in one dtype, with each distinct matrix once.
class System {
 public:
  System(const char* name, const Tensor& a, const Tensor& b, bool left)
      : name_(name), is_vector_(view_of(name, b).shape.rank() == 1), left_(left) {
    if (b.dim() == 0 || b.size(is_vector_ || !left ? -1 : -2) != a.size(-2)) {
      fail<ShapeError>(name, "B must be ", left ? "[..., n, k]" : "[..., k, n]",
                       " or [n] alone, where A has n rows, got shapes ", a.shape(), " and ",
                       b.shape());
    }
    const DType dtype = std::max(a.dtype(), b.dtype());
    b_ = cast(is_vector_ ? unsqueeze(b, 1) : left ? b : transpose(b), dtype);
    batch_ = broadcast(name, batch_of(a), batch_of(b_));
    a_ = cast(without_repeats(a), dtype);
  }

  const Tensor& a() const { return a_; }
  const Tensor& b() const { return b_; }

  /// X A = B is A^T X^T = B^T.
  Tensor solve_with(const FactoredMatrix& matrix, bool transposed = false) const {
    return as_given(matrix.solve(name_, b_, transposed == left_));
  }

  Tensor as_given(const Tensor& solution) const {
    const Tensor x = with_batch(name_, solution, batch_);
    return is_vector_ ? squeeze(x, -1) : left_ ? x : transpose(x);
  }

 private:
  const char* name_;
  bool is_vector_;
  bool left_;
  Shape batch_;
  Tensor a_;
  Tensor b_;
};

FactoredMatrix checked_factor(const char* name, Form form, const Tensor& factor,
                              const Tensor& permutation = {}) {
  if (!form.unit_diagonal) {
    require_success(name, first_true(diagonal(untracked(factor), 0, -2, -1) == 0), not_singular);
  }
  return FactoredMatrix::of_factor(name, form, factor, permutation);
}

void require_permutation(const Tensor& lu, const Tensor& permutation) {
  if (view_of("lu_solve", permutation).dtype != i64) {
    fail<TypeError>("lu_solve", "the permutation must be i64, got ", permutation.dtype());
  }
  if (permutation.shape() != batch_of(lu, 1)) {
    fail<ShapeError>("lu_solve", "the permutation must have shape ", batch_of(lu, 1), ", got ",
                     permutation.shape());
  }
  const Tensor rows = leangrad::arange(static_cast<double>(lu.size(-1)), {.dtype = i64});
  if (!all(sort(without_repeats(permutation, 1)).values == rows).item<bool>()) {
    fail<DomainError>("lu_solve", "the permutation must hold each of the ", lu.size(-1),
                      " rows once");
  }
}

}  // namespace

Tensor solve(const Tensor& a, const Tensor& b, const SolveOptions& options) {
  const System system("solve", square_matrices("solve", a), b, options.left);
  const auto [lu, permutation, info] = factor("solve", Factorisation::lu, system.a());
  require_success("solve", info, not_singular);
  return system.solve_with(FactoredMatrix::of_matrix("solve", system.a(), lu, permutation));
}

Checked solve_ex(const Tensor& a, const Tensor& b, const SolveOptions& options) {
  const System system("solve_ex", square_matrices("solve_ex", a), b, options.left);
  const auto [lu, permutation, info] = factor("solve_ex", Factorisation::lu, system.a());
  const Tensor x =
      any_failed(info)
          ? marked_failed(solve(made_harmless(system.a(), info), b, options), info,
                          b.dim() == 1 ? 1 : 2)
          : system.solve_with(FactoredMatrix::of_matrix("solve_ex", system.a(), lu, permutation));
  return {with_batch("solve_ex", x, broadcast("solve_ex", batch_of(a), batch_of(system.b())),
                     b.dim() == 1 ? 1 : 2),
          expand_to(info, batch_of(a))};
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, const TriangularOptions& options) {
  constexpr const char* name = "solve_triangular";
  const System system(name, square_matrices(name, a), b, options.left);
  return system.solve_with(
      checked_factor(name, {Kind::triangular, options.upper, options.unitriangular}, system.a()),
      options.transpose);
}

Tensor cholesky_solve(const Tensor& factor, const Tensor& b, const TriangleOptions& options) {
  constexpr const char* name = "cholesky_solve";
  const System system(name, square_matrices(name, factor), b, true);
  return system.solve_with(checked_factor(name, {Kind::cholesky, options.upper}, system.a()));
}

Tensor lu_solve(const LuFactors& factors, const Tensor& b, const LuSolveOptions& options) {
  constexpr const char* name = "lu_solve";
  const System system(name, square_matrices(name, factors.lu), b, options.left);
  require_permutation(factors.lu, factors.permutation);
  const Tensor permutation = without_repeats(factors.permutation, 1);
  const Shape batch = broadcast(name, batch_of(system.a()), batch_of(permutation, 1));
  return system.solve_with(checked_factor(name, {Kind::lu}, with_batch(name, system.a(), batch),
                                          with_batch(name, permutation, batch, 1)),
                           options.adjoint);
}

Tensor lstsq(const Tensor& a, const Tensor& b) {
  const System system("lstsq", real_matrices("lstsq", a), b, true);
  const bool is_tall = a.size(-2) >= a.size(-1);
  const auto [q, r] = qr(is_tall ? system.a() : transpose(system.a()));

  // A column is dependent if nothing but rounding is left of it once the earlier ones are taken
  // out.
  const double epsilon = r.dtype() == f32 ? std::numeric_limits<float>::epsilon()
                                          : std::numeric_limits<double>::epsilon();
  const Tensor rounding =
      4 * epsilon * std::sqrt(static_cast<double>(r.size(-1))) * norm(untracked(r), -2);
  require_success("lstsq", first_true(diagonal(untracked(r), 0, -2, -1) <= rounding),
                  "A must have full rank");

  const FactoredMatrix upper = triangle(r, true);
  return system.as_given(is_tall ? upper.solve("lstsq", matmul(transpose(q), system.b()))
                                 : matmul(q, upper.solve("lstsq", system.b(), true)));
}

}  // namespace leangrad
