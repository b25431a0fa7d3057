#include "distributions/base/cut.hpp"

#include <memory>
#include <utility>

namespace leangrad::detail {

void Cut::operator()(Region& region) const {
  (*this)(region.low);
  (*this)(region.high);
}

void Cut::operator()(Point& x) const {
  for (Tensor* each : {&x.value.tensor, &x.lower.log, &x.upper.log, &x.lower.end.tensor,
                       &x.upper.end.tensor, &x.log_steps, &x.unmoved})
    (*this)(*each);
  before(-1)(x.log_diagonal);
}

void Cut::operator()(Batch& batch) const {
  std::shared_ptr<Law> law = batch.law->copy(*batch.law);
  law->cut_parameters(*this);
  (*this)(law->batch_shape);
  batch.law = std::move(law);
  (*this)(batch.shape);
  (*this)(batch.mask);
}

}  // namespace leangrad::detail
