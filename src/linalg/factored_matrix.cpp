#include "linalg/factored_matrix.hpp"

#include "autodiff/linear.hpp"
#include "core/small_vector.hpp"
#include "core/storage.hpp"
#include "leangrad/autodiff/apply.hpp"
#include "leangrad/ops/diagonal.hpp"
#include "leangrad/ops/matmul.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/sort.hpp"
#include "leangrad/ops/views.hpp"
#include "linalg/matrices.hpp"
#include "ops/products.hpp"

namespace leangrad::detail {
namespace {

using Kind = Form::Kind;

// The substitutions that make one solve, in order.
SmallVector<Triangle, 2> triangles_of(const Form& form, bool transposed) {
  if (form.kind == Kind::triangular) return {{form.upper, transposed, form.unit_diagonal}};
  if (form.kind == Kind::cholesky) {
    return {{form.upper, form.upper, false}, {form.upper, !form.upper, false}};
  }
  if (transposed) return {{true, true, false}, {false, true, true}};
  return {{false, false, true}, {true, false, false}};
}

// dB = A^-T dX and dA = -dB X^T, summed as one product for each distinct matrix.
struct Solution {
  using SumsBroadcasts = std::true_type;
  const char* name;
  Form form;
  bool transposed;
  const Tensor& permutation;

  Tensor forward(const Tensor& factor, const Tensor& b) const {
    Tensor x = allocate(
        name,
        joined(name, broadcast(name, batch_of(factor), batch_of(b)), {b.size(-2), b.size(-1)}),
        b.dtype());
    if (x.numel() == 0) return x;
    const auto triangles = triangles_of(form, transposed);
    backend_for(x.device())
        .solve({*Access::view(factor), span_of(triangles), Access::view(permutation), transposed},
               *Access::view(b), *Access::view(x));
    return x;
  }

  auto pullback(Capture& capture, const Tensor& factor, const Tensor& /*b*/,
                const Tensor& x) const {
    return [form = form, transposed = transposed, factor = capture.save(factor),
            permutation = capture.save_if(permutation.defined(), permutation),
            x = capture.save_if(capture.needs(0), x)](const Tensor& dx, Gradients& gradients) {
      const Tensor db = FactoredMatrix{form, *factor, permutation ? *permutation : Tensor()}.solve(
          "solve", dx, !transposed);
      if (x) {
        gradients.add(0, -product_to(transposed ? *x : db, transpose(transposed ? db : *x),
                                     gradients.projector(0).shape()));
      }
      if (gradients.needs(1)) gradients.add(1, gradients.projector(1)(db));
    };
  }
};

struct StandsFor {
  const char* name;
  const Tensor& factor;

  Tensor forward(const Tensor& /*a*/) const { return factor; }
  static auto pullback(Capture& /*capture*/, const Tensor& /*a*/, const Tensor& /*y*/) {
    return [](const Tensor& da) { return da; };
  }
};

Tensor part_of(const Tensor& x, bool upper, bool strictly = false) {
  return upper ? triu(x, strictly ? 1 : 0) : tril(x, strictly ? -1 : 0);
}

// For A = L L^T, dL = (dA + dA^T) L.
Tensor cholesky_gradient(const Tensor& da, const Tensor& factor, bool upper) {
  Tensor part = part_of(factor, upper);
  const auto times_factor = [&](const Tensor& x) {
    return upper ? matmul(part, x) : matmul(x, part);
  };
  // For tiny matrices, a second product costs less than adding a transpose.
  const Tensor product = da.size(-1) <= 16 ? times_factor(da) + times_factor(transpose(da))
                                           : times_factor(da + transpose(da));
  part = {};
  return part_of(product, upper);
}

// For A[p] = L U, dL = (dA U^T)[p] and dU = (P^T L)^T dA. One temporary goes before the next comes.
Tensor lu_gradient(const Tensor& da, const Tensor& lu, const Tensor& permutation) {
  Tensor dl = matmul(da, transpose(triu(lu)));
  dl = rows_in_order(dl, permutation);
  dl = tril(dl, -1);
  Tensor du = tril(lu, -1) + identity_like(lu);
  du = rows_in_order(du, argsort(permutation));
  du = matmul(transpose(du), da);
  return std::move(dl) + triu(du);
}

struct Implied {
  const char* name;
  Form form;
  const Tensor& permutation;

  static Tensor forward(const Tensor& factor) { return factor; }
  auto pullback(Capture& capture, const Tensor& factor, const Tensor& /*y*/) const {
    return [form = form, factor = capture.save_if(form.kind != Kind::triangular, factor),
            permutation = capture.save_if(permutation.defined(), permutation)](const Tensor& da) {
      if (form.kind == Kind::triangular) return part_of(da, form.upper, form.unit_diagonal);
      return form.kind == Kind::lu ? lu_gradient(da, *factor, *permutation)
                                   : cholesky_gradient(da, *factor, form.upper);
    };
  }
};

}  // namespace

FactoredMatrix FactoredMatrix::of_matrix(const char* name, const Tensor& a, const Tensor& lu,
                                         const Tensor& permutation) {
  return {{Kind::lu}, leangrad::apply(StandsFor{name, lu}, a), permutation};
}

FactoredMatrix FactoredMatrix::of_factor(const char* name, Form form, const Tensor& factor,
                                         const Tensor& permutation) {
  return {form, leangrad::apply(Implied{name, form, permutation}, factor), permutation};
}

Tensor FactoredMatrix::solve(const char* name, const Tensor& b, bool transposed) const {
  const Shape batch = broadcast(name, batch_of(elements), batch_of(b));
  return with_batch(
      name,
      leangrad::apply(Solution{name, form, transposed, permutation}, elements, without_repeats(b)),
      batch);
}

}  // namespace leangrad::detail
