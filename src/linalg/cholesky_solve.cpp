#include "linalg/cholesky_solve.hpp"

#include "core/layout.hpp"
#include "leangrad/autodiff/apply.hpp"
#include "leangrad/ops/chunk.hpp"
#include "leangrad/ops/diagonal.hpp"
#include "leangrad/ops/logic.hpp"
#include "leangrad/ops/matmul.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/views.hpp"
#include "linalg/factored_matrix.hpp"
#include "ops/batch_shape.hpp"
#include "ops/batched_products.hpp"

namespace leangrad::detail {
namespace {

Tensor solve_through_matrix(const char* name, const Tensor& factor, bool upper, const Tensor& b,
                            Zeros zeros) {
  return FactoredMatrix::of_factor(name, {Form::Kind::cholesky, upper}, factor)
      .solve(name, b, false, zeros);
}

// The columns of `a`, then those of `b`. Unlike cat() on an inner axis, this copies in long runs.
Tensor columns_as_rows(const Tensor& a, const Tensor& b) {
  const Shape members{numel_of(batch_of(a)), a.size(-2), a.size(-1)};
  const Tensor both = stack({reshape(a, members), reshape(b, members)});
  return reshape(permute(both, {1, 0, 3, 2}),
                 joined("cholesky_solve", batch_of(a), {2 * a.size(-1), a.size(-2)}));
}

// dL = -tril(dB (X^T L) + X (dB^T L)). For k columns that takes 4 k n^2 products, where going
// through the gradient of L L^T takes k n^2 + n^3.
struct FewColumns {
  const char* name;
  Zeros zeros;

  Tensor forward(const Tensor& l, const Tensor& b) const {
    return solve_through_matrix(name, l, false, b, zeros);
  }
  static auto pullback(Capture& capture, const Tensor& l, const Tensor& /*b*/, const Tensor& x) {
    return [l = capture.save(l), x = capture.save_if(capture.needs(0), x)](const Tensor& dx,
                                                                           Gradients& gradients) {
      const Tensor db = solve_by_cholesky("cholesky_solve", *l, false, dx, Zeros::absorbing);
      if (x) {
        const Tensor right = -matmul0(columns_as_rows(*x, db), tril(*l));
        const Tensor left = transpose(columns_as_rows(db, *x));
        // Unlike tril(), this reuses the buffer of the product.
        const Tensor is_lower = tril(leangrad::ones(inner_shape(*l), {boolean, l->device()}));
        gradients.add(0, where(is_lower, product_to(left, right, l->shape(), Zeros::absorbing), 0));
      }
      if (gradients.needs(1)) gradients.add(1, gradients.projector(1)(db));
    };
  }
};

}  // namespace

Tensor solve_by_cholesky(const char* name, const Tensor& factor, bool upper, const Tensor& b,
                         Zeros zeros) {
  if (checked_numel(name, solution_shape(name, factor, b)) > factor.numel() / 4) {
    return solve_through_matrix(name, factor, upper, b, zeros);
  }
  return apply_builtin(FewColumns{name, zeros}, upper ? transpose(factor) : factor, b);
}

}  // namespace leangrad::detail
