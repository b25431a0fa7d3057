#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/passes/open_kernel.hpp"
#include "compiler/passes/passes.hpp"
#include "core/elements.hpp"
#include "core/layout.hpp"

namespace leangrad::detail {
namespace {

constinit const Function lookup = Function::of(Opcode::lookup, Typing::arithmetic);

// A shorter row is not worth cutting.
constexpr std::int64_t least_reduced_length = 128;

Window number(std::int64_t value) { return {.number = Scalar::of(value)}; }

// 0, 1, 2, ... along one axis of a space.
Window counter(Script& script, const Shape& space, int axis, Device device) {
  const Tensor counts = leangrad::arange(static_cast<double>(space[axis]), {f64, device});
  script.buffers.push_back({Buffer::Origin::constant, counts.shape(), f64, device, counts});
  Window window{script.buffers.size() - 1, 0, std::vector(space.rank(), 1),
                std::vector(space.rank(), 0)};
  window.shape[axis] = space[axis];
  window.strides[axis] = 1;
  window.is_counter = true;
  return window;
}

int axis_of(const Step& gather) { return std::get<primitive::Gather>(gather.primitive).axis; }

bool take_from(std::size_t& allowance, std::size_t bytes) {
  if (bytes > allowance) return false;
  allowance -= bytes;
  return true;
}

Step kernel_for(const Script& script, const Step& gather, const Shape& space) {
  const Buffer& table = script.buffers[gather.reads[0].buffer];
  return {.kind = Step::Kind::kernel,
          .names = gather.names,
          .dtype = table.dtype,
          .device = table.device,
          .space = without_unit_axes(space)};
}

// A lookup may read anywhere, so its table could no longer be made one tile at a time.
bool may_tile_table(const Script& script, const Step& gather, const LookupLimits& limits) {
  const Window& x = gather.reads[0];
  const Buffer& table = script.buffers[x.buffer];
  return table.is_computed() && table.bytes() >= limits.least_tiled_bytes &&
         x.shape[axis_of(gather)] < numel_of(x.shape) &&
         numel_of(gather.writes[0].shape) <= numel_of(x.shape);
}

// x[index] = max over i of where(i == index, x[i], -inf), which can be tiled along the row too.
void turn_into_reduction(Script& script, Step& gather, LookupLimits& limits) {
  const Window& x = gather.reads[0];
  const int along = axis_of(gather);
  const std::int64_t length = x.shape[along];
  if (gather.writes[0].shape[along] != 1 || length < least_reduced_length ||
      !can_count_to(script.buffers[x.buffer].dtype, length) ||
      !take_from(limits.constant_bytes, bytes_for(length, f64)))
    return;

  Step kernel = kernel_for(script, gather, x.shape);
  kernel.fold = Fold::maximum;
  const auto read = [&](const Window& window) { return load(kernel, aligned(window, x.shape)); };
  const Value position = read(counter(script, x.shape, along, kernel.device));
  const Value is_hit = kernel.graph.append({&fn::equal, {position, read(gather.reads[1])}});
  const Value lowest = kernel.graph.append_constant(identity_of<double>(Fold::maximum));
  const Value term = kernel.graph.append({&fn::select, {is_hit, read(x), lowest}});
  kernel.writes.emplace_back(aligned(gather.writes[0], x.shape)).value = term;
  gather = std::move(kernel);
}

// Kernels fuse only over one space, so a gather that is read transposed takes its reader's order.
void take_axis_order(Step& kernel, const Step& reader) {
  const Window out = kernel.writes[0];
  const auto read = std::ranges::find(reader.reads, out.buffer, &Window::buffer);
  const auto axes =
      reader.is_kernel() && read->shape == reader.space ? matching_axes(*read, out) : std::nullopt;
  if (!axes) return;
  kernel.space = reader.space;
  for (std::size_t i = 0; i < kernel.operands(); ++i)
    kernel.operand(i) = permuted(kernel.operand(i), *axes);
}

void turn_into_lookup(Script& script, Step& gather, LookupLimits& limits) {
  const Window& x = gather.reads[0];
  const Window& out = gather.writes[0];
  std::int64_t last = 0;
  for (int axis = 0; axis < x.shape.rank(); ++axis) last += (x.shape[axis] - 1) * x.strides[axis];
  if (std::ranges::min(x.strides) < 0 || !can_count_to(script.buffers[x.buffer].dtype, last))
    return;

  const int along = axis_of(gather);
  const auto varies_along = [&](int axis) { return x.shape[axis] > 1 && x.strides[axis] != 0; };
  std::size_t counter_bytes = 0;
  for (int axis = 0; axis < x.shape.rank(); ++axis)
    counter_bytes += axis != along && varies_along(axis) ? bytes_for(out.shape[axis], f64) : 0;
  if (!take_from(limits.constant_bytes, counter_bytes)) return;

  Step kernel = kernel_for(script, gather, out.shape);
  const auto read = [&](const Window& window) { return load(kernel, aligned(window, out.shape)); };
  std::optional<Value> position;
  for (int axis = 0; axis < x.shape.rank(); ++axis) {
    if (!varies_along(axis)) continue;
    const Value index =
        read(axis == along ? gather.reads[1] : counter(script, out.shape, axis, kernel.device));
    const Value steps =
        x.strides[axis] == 1
            ? index
            : kernel.graph.append({&fn::mul, {index, read(number(x.strides[axis]))}});
    position = position ? kernel.graph.append({&fn::add, {*position, steps}}) : steps;
  }
  const Value table = read({.buffer = x.buffer, .offset = x.offset, .is_table = true});
  const Value found = kernel.graph.append(
      {&lookup, {table, position ? *position : read(number(0)), read(number(last))}});
  kernel.writes.emplace_back(aligned(out, out.shape)).value = found;
  gather = std::move(kernel);
}

}  // namespace

void turn_gathers_into_lookups(Script& script, LookupLimits limits) {
  std::vector<int> gathers_from(script.buffers.size());
  std::vector<const Step*> first_readers(script.buffers.size());
  for (const Step& step : script.steps) {
    if (step.is<primitive::Gather>()) ++gathers_from[step.reads[0].buffer];
    for (const Window& read : step.reads) {
      if (!read.is_number() && first_readers[read.buffer] == nullptr)
        first_readers[read.buffer] = &step;
    }
  }
  for (Step& step : script.steps) {
    if (!step.is<primitive::Gather>()) continue;
    // A reduction reads its whole table, which is cheap only beside the one pass that makes it.
    if (!may_tile_table(script, step, limits)) {
      turn_into_lookup(script, step, limits);
      const Step* reader = first_readers[step.writes[0].buffer];
      if (step.is_kernel() && reader != nullptr) take_axis_order(step, *reader);
    } else if (gathers_from[step.reads[0].buffer] == 1) {
      turn_into_reduction(script, step, limits);
    }
  }
}

}  // namespace leangrad::detail
