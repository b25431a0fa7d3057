#include "kernel/evaluate.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "core/memory/storage.hpp"
#include "core/small_vector.hpp"
#include "kernel/launch.hpp"

namespace leangrad::detail {
namespace {

// The axes along which every result would only repeat itself.
AxisSet repeated_axes(const Call& call, std::int64_t numel) {
  for (const Argument& input : call.inputs) {
    if (input.view != nullptr && input.view->contiguous && input.view->numel == numel) return 0;
  }
  const int rank = call.space.rank();
  AxisSet axes = 0;
  for (int axis = 0; axis < rank; ++axis) {
    const auto varies = [&](const Argument& input) {
      return input.view != nullptr && broadcast_stride(*input.view, axis, rank) != 0;
    };
    const auto is_summed = [&](const ResultType& result) {
      return result.shape->rank() < rank - axis || (*result.shape)[axis - rank] == 1;
    };
    if (call.space[axis] > 1 && std::ranges::none_of(call.inputs, varies) &&
        std::ranges::none_of(call.results, is_summed)) {
      axes |= 1U << axis;
    }
  }
  return axes;
}

Shape without_repeats(Shape shape, AxisSet axes, int rank) {
  for (int axis = 0; axis < rank; ++axis) {
    if (contains(axes, axis)) shape[axis - rank] = 1;
  }
  return shape;
}

// The expiring input whose buffer the only result can take.
Tensor* donor_for(const Call& call, std::int64_t numel) {
  // A script is easier to optimise if each value has a buffer to itself.
  if (call.results.size() != 1 || !call.program->graph().checks.empty() ||
      this_thread_recorder != nullptr)
    return nullptr;
  const auto [shape, dtype] = call.results[0];
  for (const Argument& input : call.inputs) {
    if (input.expiring != nullptr && input.view != nullptr && input.view->device == call.device &&
        input.view->dtype == dtype && input.view->numel == numel && input.view->shape == *shape &&
        is_overwritable(*input.view)) {
      return input.expiring;
    }
  }
  return nullptr;
}

void run(const Call& call, const Shape& space, std::int64_t numel, std::span<Tensor> outputs) {
  SmallVector<const View*> views(outputs.size(), boost::container::default_init);
  std::ranges::transform(outputs, views.begin(), Access::view);
  launch({call.operation, call.program, call.dtype, space, numel, call.inputs, span_of(views)});
}

[[gnu::noinline]] void evaluate_once_and_broadcast(const Call& call, AxisSet repeated,
                                                   std::span<Tensor> outputs) {
  const int rank = call.space.rank();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const auto [shape, dtype] = call.results[i];
    outputs[i] =
        allocate(call.operation, without_repeats(*shape, repeated, rank), dtype, call.device);
  }
  const Shape distinct = without_repeats(call.space, repeated, rank);
  run(call, distinct, numel_of(distinct), outputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = broadcast_view(*Access::view(outputs[i]), *call.results[i].shape);
  }
}

}  // namespace

void evaluate(const Call& call, std::span<Tensor> outputs) {
  const std::int64_t numel = numel_of(call.space);
  if (Tensor* donor = donor_for(call, numel)) {
    const View* buffer = Access::view(*donor);
    launch(
        {call.operation, call.program, call.dtype, call.space, numel, call.inputs, {&buffer, 1}});
    forget_contents(*buffer);
    outputs[0] = Access::make(Access::take_view(*donor));
  } else if (const AxisSet repeated = repeated_axes(call, numel); repeated != 0) {
    evaluate_once_and_broadcast(call, repeated, outputs);
  } else {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      outputs[i] =
          allocate(call.operation, *call.results[i].shape, call.results[i].dtype, call.device);
    }
    run(call, call.space, numel, outputs);
  }
}

Tensor materialise(const char* operation, const View& view) {
  Tensor copy = allocate(operation, view.shape, view.dtype, view.device);
  copy_into(operation, {.view = &view}, *Access::view(copy));
  return copy;
}

Tensor compact(const char* operation, const View& view, DType dtype) {
  const Tensor distinct = distinct_view(view);
  Tensor copy = allocate(operation, distinct.shape(), dtype, view.device);
  copy_into(operation, Argument::of(distinct), *Access::view(copy));
  return copy.shape() == view.shape ? copy : broadcast_view(*Access::view(copy), view.shape);
}

}  // namespace leangrad::detail
