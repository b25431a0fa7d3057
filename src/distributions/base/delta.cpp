#include "autodiff/rules/linear.hpp"
#include "core/fail.hpp"
#include "distributions/base/cut.hpp"
#include "distributions/base/formulas.hpp"
#include "distributions/base/validation.hpp"
#include "leangrad/distributions/composite.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

// Whether two tensors of one event shape are known, without reading them, to broadcast equal.
bool is_same_view(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return false;
  const View& first = *Access::view(a);
  const View& second = *Access::view(b);
  const int rank = std::max(a.dim(), b.dim());
  bool same = first.data == second.data && first.dtype == second.dtype;
  for (int axis = 0; axis < rank; ++axis)
    same = same && broadcast_stride(first, axis, rank) == broadcast_stride(second, axis, rank);
  return same;
}

class DeltaLaw final : public Law {
 public:
  DeltaLaw(const Operand& v, const Operand& log_density, int event_dim)
      : Law("Delta"), v_(name, v), log_density_(name, log_density) {
    const Shape shape = shape_of(v_);
    if (event_dim < 0 || event_dim > shape.rank()) {
      fail<ShapeError>(name, "event_dim must be from 0 to the rank of v, got ", event_dim,
                       " for shape ", shape);
    }
    event_shape = axes_between(shape, shape.rank() - event_dim, shape.rank());
    include(v_, event_dim);
    include(log_density_);
  }

  Region support() const override { return {.event_rank = event_shape.rank()}; }
  bool has_rsample() const noexcept override { return true; }
  bool is_point_mass() const noexcept override { return true; }
  const Held* parameter(std::string_view wanted) const override {
    if (wanted == "v") return &v_;
    return wanted == "log_density" ? &log_density_ : nullptr;
  }
  void cut_parameters(const Cut& cut) override {
    cut.before(event_shape.rank())(v_.tensor);
    cut(log_density_.tensor);
  }

  Tensor log_prob(const Batch& batch, const Point& x, const Extent& extent) const override {
    const DType real = real_dtype(dtype, x.value);
    const Tensor log_density = tensor_for(tracked_if(batch.is_tracked, log_density_), real);
    Admission admission{batch.mask};
    require_valid(batch, "log_density", {}, log_density);
    if (!is_same_view(x.value.tensor, v_.tensor)) {
      const Tensor value = tensor_for(x.value, real);
      require_valid(batch, "v", support(), point(batch, real));
      admission.admit(name, "the value",
                      {"equal v", value == v_.operand(), value, event_shape.rank()},
                      std::min(batch.validation, Validation::parameters));
    }
    return total(name, log_density, admission, extent);
  }

  Point sample(const Batch& batch, const Request& request) const override {
    return {expand_to(point(batch, request.dtype), joined(name, request.shape, event_shape))};
  }

  Tensor statistic(const Batch& batch, Statistic which) const override {
    const DType real = real_dtype(dtype, {});
    return which == Statistic::mean ? point(batch, real) : filled({}, 0, real);
  }

  Tensor curve(const Batch& batch, Curve which, const Held& x) const override {
    if (which == Curve::cdf || which == Curve::log_odds) return Law::curve(batch, which, x);
    const Tensor at = tensor_for(x, real_dtype(dtype, x));
    require_argument(batch, which, at);
    if (which == Curve::icdf) return point(batch, at.dtype());
    return log(cast((at >= v_.operand()) == (which == Curve::log_cdf), at.dtype()));
  }

 private:
  Tensor point(const Batch& batch, DType of_number) const {
    return tensor_for(tracked_if(batch.is_tracked, v_),
                      v_.tensor.defined() ? v_.tensor.dtype() : of_number);
  }

  Held v_, log_density_;
};

}  // namespace

Delta::Delta(const Operand& v, const Operand& log_density, int event_dim)
    : Distribution(new_batch<DeltaLaw>(v, log_density, event_dim)) {}

}  // namespace leangrad::distributions
