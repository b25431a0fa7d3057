#include "autodiff/rules/pointwise.hpp"

#include <algorithm>

#include "autodiff/rules/pointwise_rule.hpp"
#include "autodiff/rules/views.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "core/memory/storage.hpp"
#include "core/small_vector.hpp"

namespace leangrad::detail {
namespace {

// The widest dtype of the tensors. A number widens it only to reach its own kind.
DType computed_dtype(const PointwiseCall& call) {
  DType widest = i64;
  bool real = call.program.graph().real;
  for (const Argument& argument : call.arguments) {
    if (argument.view != nullptr) {
      widest = std::max(widest, unpacked(argument.view->dtype));
    } else {
      real = real || argument.number.dtype == f64;
    }
  }
  return real && widest == i64 ? f64 : widest;
}

Device device_of(const PointwiseCall& call) {
  for (const Argument& argument : call.arguments) {
    if (argument.view != nullptr) return argument.view->device;
  }
  return default_device();
}

bool has_integers(const PointwiseCall& call) {
  return std::ranges::any_of(
      call.arguments, [](const Argument& x) { return x.view != nullptr && x.view->dtype == i64; });
}

OperandSet boolean_arguments(const PointwiseCall& call) {
  OperandSet booleans = 0;
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    if (unpacked(call.arguments[i].dtype()) == boolean) {
      booleans |= only(i);
    } else if (contains(call.program.signature().conditions, i)) {
      fail<TypeError>(call.operation, "a condition must be boolean, but argument ", i, " is ",
                      call.arguments[i].dtype());
    }
  }
  return booleans;
}

// The broadcast shape. It is usually an argument's own, and otherwise it is built in `room`.
const Shape& space_of(const PointwiseCall& call, Shape& room) {
  const Shape* space = call.least_shape;
  for (const Argument& argument : call.arguments) {
    if (argument.view == nullptr) continue;
    const Shape& shape = argument.view->shape;
    if (space == nullptr || space->empty()) {
      space = &shape;
    } else if (!shape.empty() && shape != *space) {
      space = &(room = broadcast(call.operation, *space, shape));
    }
  }
  return space != nullptr ? *space : room;
}

// Computes on tracked expansions before they were expanded, if that makes the space smaller.
bool try_before_expansion(const Call& call, std::span<Tensor> outputs) {
  const auto is_broadcast = [&](const Argument& x) {
    return x.view == nullptr || !x.view->contiguous || x.view->shape != call.space;
  };
  const auto is_tracked = [](const Argument& x) {
    return x.tape_ref != nullptr && !x.view->contiguous;
  };
  if (std::ranges::none_of(call.inputs, is_tracked) ||
      !std::ranges::all_of(call.inputs, is_broadcast)) {
    return false;
  }

  SmallVector<Tensor> bases;
  SmallVector<Argument> inputs;
  Shape space;
  for (const Argument& input : call.inputs) {
    Argument& smaller =
        inputs.emplace_back(Argument{input.view, input.tape_ref, nullptr, input.number});
    if (input.view == nullptr) continue;
    const Tensor& base =
        bases.emplace_back(input.tape_ref != nullptr ? unexpanded(*input.view, input.tape_ref)
                                                     : distinct_view(*input.view));
    if (base.defined()) smaller = Argument::of(base);
    space = broadcast(call.operation, space, smaller.view->shape);
  }
  if (space == call.space) return false;

  SmallVector<ResultType> results;
  for (const ResultType& result : call.results) results.push_back({&space, result.dtype});
  evaluate_on_tapes({call.operation, call.program, call.dtype, space, span_of(inputs),
                     span_of(results), call.device},
                    outputs);
  for (Tensor& output : outputs) output = expand_to(output, call.space);
  return true;
}

// The usual call: one number for each element of contiguous real tensors of one shape and dtype.
bool try_uniform(const PointwiseCall& call, std::span<Tensor> outputs) {
  const Signature& signature = call.program.signature();
  if (outputs.size() != 1 || !signature.outputs[0].numeric || signature.conditions != 0 ||
      call.summed_shape != nullptr || call.least_shape != nullptr) {
    return false;
  }
  const View* first = nullptr;
  for (const Argument& argument : call.arguments) {
    const View* view = argument.view;
    if (view == nullptr) continue;
    if (!view->contiguous ||
        (first != nullptr && (view->dtype != first->dtype || view->shape != first->shape))) {
      return false;
    }
    first = view;
  }
  if (first == nullptr || !is_floating_point(first->dtype)) return false;
  const ResultType result{&first->shape, first->dtype};
  evaluate_on_tapes({call.operation,
                     &call.program,
                     first->dtype,
                     first->shape,
                     call.arguments,
                     {&result, 1},
                     first->device},
                    outputs);
  return true;
}

[[gnu::noinline]] void broadcast_and_promote(const PointwiseCall& call, std::span<Tensor> outputs) {
  const DType dtype = computed_dtype(call);
  const OperandSet booleans = boolean_arguments(call);
  Shape room;
  const Shape& space = space_of(call, room);
  const bool sums = call.summed_shape != nullptr;

  SmallVector<ResultType, 4> results;
  for (const Signature::Output& output : call.program.signature().outputs) {
    const bool is_boolean = !output.numeric && (output.sources & ~booleans) == 0;
    const DType boolean_result = sums ? i64 : boolean;
    results.push_back({sums ? call.summed_shape : &space, is_boolean ? boolean_result : dtype});
  }
  const DType computed = call.exact_integers && dtype == f32 && has_integers(call) ? f64 : dtype;
  const Call typed{call.operation, &call.program,    computed,       space,
                   call.arguments, span_of(results), device_of(call)};
  if (sums || !try_before_expansion(typed, outputs)) evaluate_on_tapes(typed, outputs);
}

}  // namespace

void pointwise(const PointwiseCall& call, std::span<Tensor> outputs) try {
  if (!try_uniform(call, outputs)) broadcast_and_promote(call, outputs);

  // A temporary would otherwise hold its buffer to the end of the statement.
  for (const Argument& argument : call.arguments) {
    if (argument.expiring != nullptr) *argument.expiring = {};
  }
} catch (const std::bad_alloc&) {
  throw_out_of_memory(call.operation);
}

}  // namespace leangrad::detail
