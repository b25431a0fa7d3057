#include <algorithm>

#include "autodiff/linear.hpp"
#include "autodiff/pointwise.hpp"
#include "core/fail.hpp"
#include "distributions/bijector.hpp"
#include "distributions/formulas.hpp"
#include "leangrad/distributions/composite.hpp"
#include "leangrad/ops/detach.hpp"

namespace leangrad::distributions {
namespace {

using namespace detail;

constexpr const char* law_name = "TransformedDistribution";

class TransformedLaw final : public Law {
 public:
  TransformedLaw(const Distribution& base, const Transform& transform)
      : Law(law_name),
        base_(base.batch()),
        forward_(transform.chain()),
        backward_(transform.inv().chain()) {
    const Shape image =
        transform.forward_shape(joined(name, base.batch_shape(), base.event_shape()));
    const int outer = image.rank() - rank_after(forward_, base.event_shape().rank());
    include(axes_between(image, 0, outer),
            std::max(base_.law->dtype, dtype_of_parameters(forward_)));
    event_shape = axes_between(image, outer, image.rank());
    if (transform.inverse_shape(image) != joined(name, batch_shape, base.event_shape())) {
      fail<ShapeError>(name, "the transform must not broadcast the event shape ",
                       base.event_shape(), ", got ", event_shape);
    }
  }

  Region support() const override {
    return image_of(forward_, Distribution(base_).support().region());
  }
  bool has_rsample() const noexcept override { return base_.law->has_rsample(); }

  Tensor log_prob(const Batch& batch, const Point& y, const Extent& extent) const override {
    // At an end of the support the Jacobian may be infinite, but a density of zero stays zero.
    static const Program& add = define_program(
        name, 2, [](Exprs in) { return where(in[0] == -infinity, -infinity, in[0] + in[1]); });
    Walk walk{y, event_shape.rank(), {batch.mask}, batch.validation, true};
    walk.along(backward_);
    Batch counted = batch;
    counted.mask = walk.admission.counted;
    const Tensor terms = score(base_over(counted, extent.space), walk.point, extent.sums.empty());
    return pointwise(add, total(name, terms, {}, {terms.shape(), extent.sums}),
                     total(name, walk.log_det, walk.admission, extent));
  }

  Tensor sample(const Batch& batch, const Request& request) const override {
    const Batch base = base_over(batch, request.shape);
    return image(batch, base.law->sample(base, {request.generator, base.shape, request.dtype}));
  }

  Tensor curve(const Batch& batch, Curve which, const Held& at) const override {
    if (base_.joined > 0 || !base_.law->event_shape.empty()) lacks("cdf");
    const Law& base = *base_.law;
    const Tensor given = tensor_for(at, real_dtype(dtype, at));
    if (which == Curve::icdf)
      return image(batch,
                   base.curve(part_of(batch, base_), which, where(rises(), given, 1 - given)));
    if (which == Curve::cdf || which == Curve::log_odds) return Law::curve(batch, which, at);

    const Region ends = support();
    const Tensor is_below = given <= ends.lowest().operand();
    const Tensor is_above = given >= ends.highest().operand();
    Batch inside = batch;
    inside.mask = both(batch.mask, !(is_below || is_above));
    const Tensor x = Walk{{given}, 0, {inside.mask}, batch.validation}.along(backward_).value();
    const Batch masked = part_of(inside, base_);
    const bool is_lower = which == Curve::log_cdf;
    const Tensor tail = where(rises() == is_lower, base.curve(masked, Curve::log_cdf, x),
                              base.curve(masked, Curve::log_survival, x));
    const Tensor result = where(is_lower ? is_above : is_below, 0,
                                where(is_lower ? is_below : is_above, -infinity, tail));
    return batch.is_tracked ? result : detach(result);
  }

 private:
  Batch base_over(const Batch& batch, const Shape& shape) const {
    return Distribution(part_of(batch, base_)).expand(shape).batch();
  }

  Tensor image(const Batch& batch, Tensor x) const {
    const int rank = base_.joined + base_.law->event_shape.rank();
    const Tensor y =
        Walk{{std::move(x)}, rank, {batch.mask}, batch.validation}.along(forward_).value();
    return batch.is_tracked ? y : detach(y);
  }

  Tensor rises() const {
    Tensor even = filled({}, 1, boolean);
    for (const Link& link : forward_.links) even = even == (link.bijector->slope().operand() > 0);
    return even;
  }

  Batch base_;
  Chain forward_, backward_;
};

// The law takes only the event axes that the transform needs. The mask and the rest go outside it.
Batch transformed(const Distribution& base, const Transform& transform) {
  const Batch& given = base.batch();
  if (base.support().is_discrete() && !transform.chain().links.empty()) {
    fail<TypeError>(law_name, "the base must be continuous, got ", given.law->name);
  }
  const auto joins = [&](const Chain& chain) {
    return std::max(rank_before(chain) - given.law->event_shape.rank(), 0);
  };
  Chain chain = transform.chain();
  const int outer_joins = std::max(joins(chain), given.joined);
  chain.extra_rank = 0;

  Batch inner = given;
  inner.joined = 0;
  inner.mask = {};
  inner.validation = Validation::all;
  Batch outer =
      new_batch<TransformedLaw>(Distribution(inner).to_event(joins(chain)), Transform(chain));
  outer.is_all_masked = given.is_all_masked;
  outer.validation = given.validation;
  if (given.mask.defined()) {
    const Shape shape =
        axes_between(given.mask.shape(), 0, std::max(given.mask.dim() - joins(chain), 0));
    if (numel_of(shape) != given.mask.numel()) {
      fail<ShapeError>(law_name,
                       "a mask must not vary within a vector that is transformed, got shape ",
                       given.mask.shape());
    }
    outer.mask = reshape_to(law_name, given.mask, shape);
  }
  return Distribution(outer).to_event(outer_joins - joins(chain)).batch();
}

}  // namespace

TransformedDistribution::TransformedDistribution(const Distribution& base_distribution,
                                                 const Transform& transform)
    : Distribution(transformed(base_distribution, transform)) {}

}  // namespace leangrad::distributions
