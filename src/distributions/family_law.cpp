#include "distributions/family_law.hpp"

#include <algorithm>

#include "autodiff/pointwise.hpp"
#include "core/fail.hpp"
#include "distributions/draws.hpp"
#include "leangrad/ops/views.hpp"

namespace leangrad::detail {
namespace {

using distributions::Bound;

FamilyPrograms::Variant variant_of(const Batch& batch) {
  return {batch.mask.defined(), batch.validation};
}

}  // namespace

FamilyLaw::FamilyLaw(const FamilyPrograms& of, std::span<const Operand> given)
    : Law(of.formulas.name), family(of) {
  if (given.size() != family.formulas.parameters.size()) {
    fail<TypeError>(name, "it takes ", family.formulas.parameters.size(), " parameters, got ",
                    given.size());
  }
  for (const Operand& each : given) include(parameters.emplace_back(name, each));
}

Region FamilyLaw::support() const {
  Region region{family.formulas.support};
  const auto narrow = [&](Bound which, double& number, Tensor& tensor, bool& excluded) {
    const int position = bound_position(family.formulas, which);
    if (position < 0) return;
    tensor = parameters[position].tensor;
    if (!tensor.defined()) number = parameters[position].number;
    excluded = false;
  };
  narrow(Bound::lower, region.domain.low, region.low, region.domain.excludes_low);
  narrow(Bound::upper, region.domain.high, region.high, region.domain.excludes_high);
  return region;
}

const Held* FamilyLaw::parameter(std::string_view wanted) const {
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (wanted == family.formulas.parameters[i].name) return &parameters[i];
  }
  return nullptr;
}

SmallVector<Argument> FamilyLaw::arguments(const Batch& batch, const Point& x) const {
  SmallVector<Argument> list = {argument_for(x.value)};
  for (const Held& each : parameters) list.push_back(argument_for(each, batch.is_tracked));
  for (const Tensor* extra : {&x.log, &x.log_complement, &batch.mask}) {
    if (extra->defined()) list.push_back(Argument::of(*extra));
  }
  return list;
}

Tensor FamilyLaw::run(const Program& program, const Batch& batch, const Held& x) const {
  const Point point{x};
  const auto list = arguments(batch, point);
  return pointwise({program, span_of(list)});
}

void FamilyLaw::validate(const Batch& batch) const {
  if (batch.validation == Validation::none) return;
  const auto list = arguments(batch, {});
  pointwise({family.checks(variant_of(batch)), span_of(list)}, {});
}

Tensor FamilyLaw::log_prob(const Batch& batch, const Point& x, const Extent& extent) const {
  FamilyPrograms::Variant variant = variant_of(batch);
  variant.logs = (x.log.defined() ? 1 : 0) + (x.log_complement.defined() ? 1 : 0);
  const auto list = arguments(batch, x);
  return pointwise({.program = family.log_prob(variant),
                    .arguments = span_of(list),
                    .summed_shape = extent.sums == extent.space ? nullptr : &extent.sums,
                    .least_shape = &extent.space});
}

Tensor FamilyLaw::sample_in_f64(const Batch& batch, Generator& generator,
                                const Shape& shape) const {
  if (family.formulas.sample == nullptr) {
    if (family.formulas.icdf == nullptr && family.formulas.tails == nullptr) lacks("sampler");
    return curve(batch, Curve::icdf, open_uniform(generator, shape));
  }
  validate(batch);
  SmallVector<Tensor, 4> tensors;
  for (const Held& each : parameters) {
    tensors.push_back(tensor_for(tracked_if(batch.is_tracked, each), f64));
  }
  Tensor draws = family.formulas.sample(generator, shape, span_of(tensors));
  if (view_of(name, draws).shape != shape) {
    fail<ShapeError>(name, "its sampler must give shape ", shape, ", got ", draws.shape());
  }
  if (!draws.requires_grad() && std::ranges::any_of(tensors, &Tensor::requires_grad)) {
    fail<TypeError>(name, "rsample needs a sampler that is differentiable; use sample");
  }
  return draws;
}

Tensor FamilyLaw::sample(const Batch& batch, const Request& request) const {
  const auto& [generator, shape, drawn] = request;
  Tensor draws = family.formulas.from_normal == nullptr
                     ? cast(sample_in_f64(batch, generator, shape), drawn)
                     : run(family.from_normal(variant_of(batch)), batch,
                           randn(generator, shape, {.dtype = drawn}));
  return kept_inside(family.formulas.support, std::move(draws));
}

Tensor FamilyLaw::statistic(const Batch& batch, Statistic which) const {
  const Program* program = family.statistic(which, variant_of(batch));
  return program != nullptr ? run(*program, batch, {}) : Law::statistic(batch, which);
}

Tensor FamilyLaw::curve(const Batch& batch, Curve which, const Held& x) const {
  const Program* program = family.curve(which, variant_of(batch));
  return program != nullptr ? run(*program, batch, x) : Law::curve(batch, which, x);
}

}  // namespace leangrad::detail
