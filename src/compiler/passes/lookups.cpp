#include <algorithm>

#include "compiler/passes/open_kernel.hpp"
#include "compiler/passes/passes.hpp"
#include "core/layout.hpp"

namespace leangrad::detail {
namespace {

constinit const Function lookup = Function::of(Opcode::lookup, Typing::arithmetic);

Window number(std::int64_t value) { return {.number = Scalar::of(value)}; }

// 0, 1, 2, ... along one axis of a space.
Window counter(Script& script, const Shape& space, int axis, Device device) {
  const Tensor counts = leangrad::arange(static_cast<double>(space[axis]), {f64, device});
  script.buffers.push_back({Buffer::Origin::constant, counts.shape(), f64, device, counts});
  Window window{script.buffers.size() - 1, 0, std::vector(space.rank(), 1),
                std::vector(space.rank(), 0)};
  window.shape[axis] = space[axis];
  window.strides[axis] = 1;
  return window;
}

void turn_into_lookup(Script& script, Step& gather, LookupLimits& limits) {
  const Window& x = gather.reads[0];
  const Window& out = gather.writes[0];
  const DType dtype = script.buffers[x.buffer].dtype;
  std::int64_t last = 0;
  for (int axis = 0; axis < x.shape.rank(); ++axis) last += (x.shape[axis] - 1) * x.strides[axis];
  // The kernel computes positions in its own type, in which they must be exact.
  if (!is_floating_point(dtype) || std::ranges::min(x.strides) < 0 ||
      (dtype == f32 && last > 1 << 24))
    return;

  // A lookup may read anywhere, so its table could no longer be made one tile at a time.
  const int along = std::get<primitive::Gather>(gather.primitive).axis;
  if (script.buffers[x.buffer].is_computed() && x.shape[along] < numel_of(x.shape) &&
      script.buffers[x.buffer].bytes() >= limits.least_tiled_bytes &&
      numel_of(out.shape) <= numel_of(x.shape))
    return;

  const auto varies_along = [&](int axis) { return x.shape[axis] > 1 && x.strides[axis] != 0; };
  std::size_t counter_bytes = 0;
  for (int axis = 0; axis < x.shape.rank(); ++axis)
    counter_bytes += axis != along && varies_along(axis) ? bytes_for(out.shape[axis], f64) : 0;
  if (counter_bytes > limits.constant_bytes) return;
  limits.constant_bytes -= counter_bytes;

  Step kernel{.kind = Step::Kind::kernel,
              .names = gather.names,
              .dtype = dtype,
              .device = script.buffers[x.buffer].device,
              .space = without_unit_axes(out.shape)};
  const auto read = [&](const Window& window) { return load(kernel, aligned(window, out.shape)); };
  Value position = kernel.graph.append_constant(0);
  for (int axis = 0; axis < x.shape.rank(); ++axis) {
    if (!varies_along(axis)) continue;
    const Value index =
        read(axis == along ? gather.reads[1] : counter(script, out.shape, axis, kernel.device));
    const Value steps =
        x.strides[axis] == 1
            ? index
            : kernel.graph.append({&fn::mul, {index, read(number(x.strides[axis]))}});
    position = kernel.graph.append({&fn::add, {position, steps}});
  }
  const Value table = read({.buffer = x.buffer, .offset = x.offset, .is_table = true});
  const Value found = kernel.graph.append({&lookup, {table, position, read(number(last))}});
  kernel.writes.emplace_back(aligned(out, out.shape)).value = found;
  gather = std::move(kernel);
}

}  // namespace

void turn_gathers_into_lookups(Script& script, LookupLimits limits) {
  for (Step& step : script.steps) {
    if (step.is<primitive::Gather>()) turn_into_lookup(script, step, limits);
  }
}

}  // namespace leangrad::detail
