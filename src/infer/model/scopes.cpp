// Plates, masks and scales.
#include <algorithm>
#include <cmath>

#include "core/layout.hpp"
#include "distributions/base/validation.hpp"
#include "infer/model/run.hpp"
#include "leangrad/ops/indexing.hpp"
#include "leangrad/ops/operators.hpp"

namespace leangrad::infer {

using namespace detail;

namespace {

std::string plate_label(std::string_view name) { return "plate '" + std::string(name) + "'"; }

int axis_for(Run& run, std::string_view name, std::optional<std::int64_t> wanted) {
  std::map<std::int64_t, std::string> owners;
  for (const auto& each : run.enclosures()) {
    if (!each->plate) continue;
    if (each->plate->name == name) fail<ModelError>(plate_label(name), "it is already open");
    owners[each->plate->axis] = each->plate->name;
  }
  std::int64_t axis = wanted.value_or(-1);
  while (!wanted && owners.contains(axis)) --axis;
  if (axis >= 0 || axis < -max_rank) {
    fail<ShapeError>(plate_label(name), "its axis counts from the end, so it must be from ",
                     -max_rank, " to -1, got ", axis);
  }
  if (owners.contains(axis))
    fail<ShapeError>(plate_label(name), "axis ", axis, " belongs to plate '", owners[axis], "'");
  return static_cast<int>(axis);
}

void require_of(std::string_view name, const Condition& condition) {
  try {
    require("subsample", "each index", condition);
  } catch (const Error& error) {
    rethrow_within(plate_label(name), error);
  }
}

void require_members(std::string_view name, const Tensor& indices, std::int64_t size) {
  if (indices.dtype() != i64)
    fail<TypeError>(plate_label(name), "its subsample must be i64, got ", indices.dtype());
  if (indices.dim() != 1)
    fail<ShapeError>(plate_label(name), "its subsample must be a vector, got ", indices.shape());
  require_of(name, {"be from 0 to below the size", indices >= 0 && indices < size, indices});
}

// A plate that has been opened before, here or in the guide, has the same members again.
std::shared_ptr<Subsample> subsample_for(Stage& stage, std::string_view name, std::int64_t size,
                                         const PlateOptions& options) {
  const Tensor& given = options.subsample;
  if (given.defined()) require_members(name, given, size);
  std::shared_ptr<Subsample>& shared = stage.subsamples[std::string(name)];
  const std::int64_t count =
      options.subsample_size.value_or(given.defined()     ? given.numel()
                                      : shared != nullptr ? std::min(shared->count, size)
                                                          : size);
  if (size < 0 || count < (size > 0 ? 1 : 0) || (!given.defined() && count > size)) {
    fail<ShapeError>(plate_label(name),
                     "its subsample must have from 1 to all of its members, got ", count, " of ",
                     size);
  }
  if (given.defined() && given.numel() != count) {
    fail<ShapeError>(plate_label(name), "subsample_size is ", count, ", but its subsample has ",
                     given.numel());
  }
  if (shared != nullptr && (shared->size != size || shared->count != count)) {
    fail<ShapeError>(plate_label(name), "it had ", shared->count, " of ", shared->size,
                     " members before, in the guide or the model, but now has ", count, " of ",
                     size);
  }
  if (given.defined()) {
    if (shared != nullptr && (shared->given.defined() || shared->is_whole())) {
      require_of(name, {"be what this plate had before, in the guide or the model; to draw them, "
                        "use subsample_size",
                        given == shared->indices(name), given});
    }
    shared = std::make_shared<Subsample>(Subsample{size, count, given, std::nullopt, true});
  } else if (shared == nullptr) {
    shared = std::make_shared<Subsample>(Subsample{size, count});
    if (count < size && stage.generator != nullptr) {
      shared->source = *stage.generator;
      stage.generator->discard(1);
    }
  }
  return shared;
}

const Enclosure& opened(const std::shared_ptr<const Enclosure>& plate) {
  if (plate == nullptr) fail<ModelError>("plate", "it has been moved from");
  return *plate;
}

}  // namespace

std::int64_t Plate::size() const { return opened(enclosure_).plate->size; }

std::int64_t Plate::subsample_size() const { return opened(enclosure_).plate->subsample_size; }

int Plate::axis() const { return opened(enclosure_).plate->axis; }

Tensor Plate::indices() const {
  Subsample& members = *opened(enclosure_).subsample;
  members.is_known = true;
  return members.indices(enclosure_->plate->name);
}

Tensor Plate::subsample(const Tensor& x, std::int64_t axis) const {
  const std::int64_t all = size();
  const std::string label = plate_label(enclosure_->plate->name);
  const Shape& shape = view_of(label.c_str(), x).shape;
  if (shape[checked_axis(label.c_str(), axis, shape.rank())] != all) {
    fail<ShapeError>(label, "subsample needs size ", all, " on axis ", axis, ", got shape ", shape);
  }
  return enclosure_->subsample->is_whole() ? x : index_select(x, axis, indices());
}

Plate Context::plate(std::string_view name, std::int64_t size, const PlateOptions& options) {
  return open_plate(name, size, std::nullopt, options);
}

Plate Context::open_plate(std::string_view name, std::int64_t size,
                          std::optional<std::int64_t> axis, const PlateOptions& options) {
  const int place = axis_for(run_, name, axis);
  const auto members = subsample_for(run_.stage, name, size, options);
  const double scale =
      size == 0 ? 1 : static_cast<double>(size) / static_cast<double>(members->count);
  return Plate(run_.open({.plate = PlateFrame{std::string(name), size, members->count, place},
                          .subsample = members,
                          .scale = scale}));
}

Scope Context::mask(const Tensor& observed) {
  if (view_of("mask", observed).dtype != boolean)
    fail<TypeError>("mask", "it must be boolean, got ", observed.dtype());
  return Scope(run_.open({.mask = observed}));
}

Scope Context::mask_all(bool hides) { return Scope(run_.open({.hides_all = hides})); }

Scope Context::scale(const Operand& factor) {
  const Held given("scale", factor);
  if (given.tensor.defined()) return Scope(run_.open({.weights = given.tensor}));
  if (!(given.number >= 0 && std::isfinite(given.number)))
    fail<DomainError>("scale", "it must be finite and not negative, got ", given.number);
  return Scope(run_.open({.hides_all = given.number == 0, .scale = given.number}));
}

}  // namespace leangrad::infer
