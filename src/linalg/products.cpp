#include "leangrad/linalg/products.hpp"

#include "autodiff/rules/pointwise.hpp"
#include "core/fail.hpp"
#include "leangrad/ops/diagonal.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/views.hpp"
#include "linalg/matrices.hpp"
#include "ops/reductions/distance.hpp"

namespace leangrad {

using namespace detail;

namespace {

void require_vectors(const char* name, const Tensor& a, const Tensor& b) {
  if (view_of(name, a).shape.rank() != 1 || view_of(name, b).shape.rank() != 1) {
    fail<ShapeError>(name, "both operands must be vectors, got shapes ", a.shape(), " and ",
                     b.shape());
  }
}

}  // namespace

Tensor dot(const Tensor& a, const Tensor& b) {
  require_vectors("dot", a, b);
  if (a.numel() != b.numel()) {
    fail<ShapeError>("dot", "the lengths must be equal, got ", a.numel(), " and ", b.numel());
  }
  return pointwise_sum("dot", program_of(fn::mul), {}, a, b);
}

Tensor outer(const Tensor& a, const Tensor& b) {
  require_vectors("outer", a, b);
  return unsqueeze(a, 1) * b;
}

Tensor trace(const Tensor& a) {
  if (view_of("trace", a).shape.rank() < 2) {
    fail<ShapeError>("trace", "the rank must be at least 2, got shape ", a.shape());
  }
  return sum(diagonal(a, 0, -2, -1), -1);
}

Tensor cdist(const Tensor& x, const Tensor& y, const DistanceOptions& options) {
  if (view_of("cdist", x).shape.rank() < 2 || view_of("cdist", y).shape.rank() < 2 ||
      x.size(-1) != y.size(-1)) {
    fail<ShapeError>("cdist", "the operands must be [..., p, m] and [..., r, m], got shapes ",
                     x.shape(), " and ", y.shape());
  }
  if (!(options.p >= 0)) fail<DomainError>("cdist", "p must be at least 0, got ", options.p);
  const Shape shape =
      joined("cdist", broadcast("cdist", batch_of(x), batch_of(y)), {x.size(-2), y.size(-2)});
  checked_numel("cdist", shape);
  const Tensor rows = unsqueeze(cast(without_repeats(x, 1), real_dtype(x, y)), -2);
  const Tensor columns = unsqueeze(cast(without_repeats(y, 1), real_dtype(x, y)), -3);
  const Tensor pairs = expand_to(rows, broadcast("cdist", rows.shape(), columns.shape()));
  return expand_to(distance(pairs, columns, {"cdist", pairs, -1, false}, options.p), shape);
}

}  // namespace leangrad
