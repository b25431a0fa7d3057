#include "autodiff/rules/linear.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "distributions/base/cut.hpp"
#include "distributions/base/validation.hpp"
#include "leangrad/distributions/composite.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

class FlatLaw final : public Law {
 public:
  FlatLaw(const Constraint& support, const Shape& batch, const Shape& event)
      : Law("ImproperUniform"), support_(support.region()) {
    if (event.rank() < support_.event_rank) {
      fail<ShapeError>(name, "the event shape must have the ", support_.event_rank,
                       " axes of the support, got ", event);
    }
    checked_numel(name, joined(name, batch, event));
    support_.event_rank = event.rank();
    batch_shape = batch;
    event_shape = event;
    for (const Tensor& bound : {support_.low, support_.high}) include(bound, event.rank());
  }

  Region support() const override { return support_; }
  void cut_parameters(const Cut& cut) override { cut.before(event_shape.rank())(support_); }

  Tensor log_prob(const Batch& batch, const Point& x, const Extent& extent) const override {
    const DType real = real_dtype(dtype, x.value);
    Admission admission{batch.mask};
    admission.admit(name, support_, tensor_for(x.value, real), batch.validation);
    return total(name, filled({}, 0, real), admission, extent);
  }

  Point sample(const Batch& /*batch*/, const Request& /*request*/) const override {
    lacks("draws");
  }

 private:
  Region support_;
};

}  // namespace

ImproperUniform::ImproperUniform(const Constraint& support, const Shape& batch_shape,
                                 const Shape& event_shape)
    : Distribution(new_batch<FlatLaw>(support, batch_shape, event_shape)) {}

}  // namespace leangrad::distributions
