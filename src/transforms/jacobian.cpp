#include "leangrad/transforms/jacobian.hpp"

#include "core/fail.hpp"
#include "core/layout.hpp"
#include "leangrad/ops/chunk.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad::detail {

Tensor jacobian_from(const char* operation, const Pullback& pullback, const Tensor& y,
                     const Tensor& x) {
  if (!is_floating_point(y.dtype())) {
    fail<TypeError>(operation, "the result must be f32 or f64, got ", y.dtype());
  }
  const Shape shape = joined(operation, y.shape(), x.shape());
  if (checked_numel(operation, shape) == 0) return zeros(shape, {.dtype = x.dtype()});

  const Tensor positions =
      reshape(leangrad::arange(static_cast<double>(y.numel()), {.dtype = i64}), y.shape());
  std::vector<Tensor> rows;
  for (std::int64_t i = 0; i < y.numel(); ++i) {
    rows.push_back(pullback(cast(positions == i, y.dtype()))[0]);
  }
  return reshape(stack(rows), shape);
}

}  // namespace leangrad::detail
