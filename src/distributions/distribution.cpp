#include "leangrad/distributions/distribution.hpp"

#include <algorithm>

#include "autodiff/linear.hpp"
#include "autodiff/pointwise.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "core/small_vector.hpp"
#include "distributions/family.hpp"
#include "leangrad/ops/operators.hpp"
#include "random/noise.hpp"

namespace leangrad::distributions {

using namespace detail;

namespace {

SmallVector<Argument> arguments_of(const Argument& first, const std::vector<Parameter>& parameters,
                                   const Tensor& mask) {
  SmallVector<Argument> arguments = {first};
  for (const auto& [tensor, number] : parameters) {
    arguments.push_back(tensor.defined() ? Argument::of(tensor) : Argument{.number = number});
  }
  if (mask.defined()) arguments.push_back(Argument::of(mask));
  return arguments;
}

DType real_dtype(std::span<const Argument> arguments, DType otherwise) {
  DType widest = boolean;
  for (const Argument& argument : arguments) {
    if (argument.view != nullptr) widest = std::max(widest, argument.view->dtype);
  }
  return is_floating_point(widest) ? widest : otherwise;
}

}  // namespace

Distribution::Distribution(const Family& family, std::initializer_list<Operand> parameters)
    : family_(&family) {
  const char* name = family.definition().name;
  parameters_.reserve(parameters.size());
  for (const Operand& parameter : parameters) {
    const Argument& given = argument_of(name, parameter);
    parameters_.push_back({Access::share(given.view, given.place), given.number});
    if (given.view != nullptr) shape_ = broadcast(name, shape_, given.view->shape);
  }
}

Shape Distribution::batch_shape() const {
  return axes_between(shape_, 0, shape_.rank() - event_rank_);
}

Shape Distribution::event_shape() const {
  return axes_between(shape_, shape_.rank() - event_rank_, shape_.rank());
}

bool Distribution::has_rsample() const noexcept { return family_->definition().has_rsample; }

Tensor Distribution::log_prob(const Operand& value) const { return score(value, false); }

Tensor Distribution::log_prob_sum(const Operand& value) const { return score(value, true); }

Tensor Distribution::score(const Operand& value, bool summed) const {
  const char* name = family_->definition().name;
  const auto arguments = arguments_of(argument_of(name, value), parameters_, mask_);
  const View* values = arguments[0].view;
  const Shape space = values != nullptr ? broadcast(name, values->shape, shape_) : shape_;
  if (!std::equal(shape_.end() - event_rank_, shape_.end(), space.end() - event_rank_)) {
    fail<ShapeError>(name, "the value's shape must end in the event shape ", event_shape(),
                     ", got ", space);
  }

  const Shape shape = summed ? Shape() : axes_between(space, 0, space.rank() - event_rank_);
  if (is_all_masked_) return filled(shape, 0, real_dtype(span_of(arguments), f64));
  Shape sums = shape;
  for (int axis = 0; !shape.empty() && axis < event_rank_; ++axis) sums.push_back(1);
  return reshape_to(name,
                    pointwise({.program = family_->log_prob(mask_.defined()),
                               .arguments = span_of(arguments),
                               .summed_shape = sums == space ? nullptr : &sums,
                               .least_shape = &space}),
                    shape);
}

Tensor Distribution::sample(Generator& generator, const Shape& sample_shape) const {
  return draw(generator, sample_shape, false);
}

Tensor Distribution::rsample(Generator& generator, const Shape& sample_shape) const {
  if (!has_rsample()) {
    fail<TypeError>(family_->definition().name, "rsample needs a continuous family; use sample");
  }
  return draw(generator, sample_shape, true);
}

Tensor Distribution::draw(Generator& generator, const Shape& sample_shape, bool tracked) const {
  const FamilyDefinition& family = family_->definition();
  auto arguments = arguments_of({}, parameters_, mask_);
  for (Argument& argument : arguments) argument.place = tracked ? argument.place : nullptr;

  Tensor noise =
      next_noise(family.name, family.noise, generator, joined(family.name, sample_shape, shape_),
                 {.dtype = real_dtype(span_of(arguments), generator.dtype())});
  arguments[0] = argument_of(family.name, Operand(std::move(noise)));
  Tensor draws = pointwise({family_->draw(mask_.defined()), span_of(arguments)});
  generator.discard(1);
  return draws;
}

Distribution Distribution::expand(const Shape& batch_shape) const {
  const char* name = family_->definition().name;
  Distribution expanded = *this;
  expanded.shape_ = joined(name, batch_shape, event_shape());
  checked_numel(name, expanded.shape_);
  if (!broadcasts_to(shape_, expanded.shape_)) {
    fail<ShapeError>(name, "expand needs a shape that the batch shape ", this->batch_shape(),
                     " broadcasts to, got ", batch_shape);
  }
  return expanded;
}

Distribution Distribution::to_event(int axes) const {
  if (axes < 0 || axes > shape_.rank() - event_rank_) {
    fail<ShapeError>(family_->definition().name,
                     "to_event takes at most the axes of the batch shape ", batch_shape(), ", got ",
                     axes);
  }
  Distribution joint = *this;
  joint.event_rank_ += axes;
  return joint;
}

Distribution Distribution::mask(const Tensor& observed) const {
  const char* name = family_->definition().name;
  if (view_of(name, observed).dtype != boolean) {
    fail<TypeError>(name, "a mask must be boolean, got ", observed.dtype());
  }
  Distribution masked = *this;
  masked.shape_ = joined(name, broadcast(name, batch_shape(), observed.shape()), event_shape());
  checked_numel(name, masked.shape_);

  Shape over_events = observed.shape();
  for (int axis = 0; axis < event_rank_; ++axis) over_events.push_back(1);
  masked.mask_ = reshape_to(name, observed, over_events);
  if (mask_.defined()) masked.mask_ = mask_ && masked.mask_;
  return masked;
}

}  // namespace leangrad::distributions
