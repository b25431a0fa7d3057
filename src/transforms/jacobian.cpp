#include "leangrad/transforms/jacobian.hpp"

#include "core/fail.hpp"
#include "core/layout.hpp"
#include "leangrad/ops/chunk.hpp"
#include "leangrad/ops/operators.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad::detail {

std::vector<Tensor> jacobians_from(const char* operation, const Pullback& pullback,
                                   const std::vector<Tensor>& outputs, std::size_t output,
                                   const std::vector<Tensor>& inputs) try {
  const Tensor& y = outputs[output];
  if (!is_floating_point(y.dtype())) {
    fail<TypeError>(operation, "the result must be f32 or f64, got ", y.dtype());
  }
  for (const Tensor& x : inputs) checked_numel(operation, joined(operation, y.shape(), x.shape()));

  const Tensor positions =
      reshape(leangrad::arange(static_cast<double>(y.numel()), {i64, y.device()}), y.shape());
  std::vector<std::vector<Tensor>> rows(inputs.size());
  std::vector<Tensor> cotangents(outputs.size());
  for (std::int64_t i = 0; i < y.numel(); ++i) {
    cotangents[output] = cast(positions == i, y.dtype());
    const std::vector<Tensor> gradients = pullback(cotangents);
    for (std::size_t k = 0; k < inputs.size(); ++k) rows[k].push_back(gradients[k]);
  }

  std::vector<Tensor> blocks;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    const Shape shape = joined(operation, y.shape(), inputs[k].shape());
    blocks.push_back(rows[k].empty() ? zeros(shape, {inputs[k].dtype(), inputs[k].device()})
                                     : reshape(stack(rows[k]), shape));
  }
  return blocks;
} catch (const std::bad_alloc&) {
  throw_out_of_memory(operation);
}

}  // namespace leangrad::detail
