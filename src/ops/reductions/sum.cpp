#include <algorithm>

#include "autodiff/rules/linear.hpp"
#include "ops/reductions/reduction.hpp"

namespace leangrad {
namespace {

using detail::Reduction;

Tensor sum_of(const Tensor& x, const Reduction& over) {
  return detail::sum_over(x, {over.name, over.axes, over.shape, std::max(x.dtype(), i64)});
}

Tensor mean_of(const Tensor& x, const Reduction& over) {
  const DType dtype = is_floating_point(x.dtype()) ? x.dtype() : f64;
  return detail::sum_over(
      x, {over.name, over.axes, over.shape, dtype, static_cast<double>(over.count)});
}

}  // namespace

Tensor sum(const Tensor& x) { return sum_of(x, {"sum", x}); }

Tensor sum(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return sum_of(x, {"sum", x, axes, options.keepdim});
}

Tensor mean(const Tensor& x) { return mean_of(x, {"mean", x}); }

Tensor mean(const Tensor& x, const Axes& axes, const ReduceOptions& options) {
  return mean_of(x, {"mean", x, axes, options.keepdim});
}

}  // namespace leangrad
