#include "autodiff/pointwise.hpp"

#include <algorithm>

#include "autodiff/pointwise_rule.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "core/small_vector.hpp"

namespace leangrad::detail {
namespace {

// The widest dtype of the tensors. A number widens it only to reach its own kind.
DType computed_dtype(const PointwiseCall& call) {
  DType widest = i64;
  bool real = call.program.graph().real;
  for (const Argument& argument : call.arguments) {
    if (argument.view != nullptr) {
      widest = std::max(widest, argument.view->dtype);
    } else {
      real = real || argument.number.dtype == f64;
    }
  }
  return real && widest == i64 ? f64 : widest;
}

OperandSet boolean_arguments(const PointwiseCall& call) {
  OperandSet booleans = 0;
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    if (call.arguments[i].dtype() == boolean) {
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

}  // namespace

void pointwise(const PointwiseCall& call, std::span<Tensor> outputs) {
  const DType dtype = computed_dtype(call);
  const OperandSet booleans = boolean_arguments(call);
  Shape room;
  const Shape& space = space_of(call, room);
  const bool sums = call.summed_axes != 0;
  Shape summed;
  for (int axis = 0; call.summed_axes > 0 && axis < space.rank(); ++axis) {
    summed.push_back(axis < space.rank() - call.summed_axes ? space[axis] : 1);
  }

  SmallVector<ResultType, 4> results;
  for (const Signature::Output& output : call.program.signature().outputs) {
    const bool is_boolean = !output.numeric && (output.sources & ~booleans) == 0;
    const DType boolean_result = sums ? i64 : boolean;
    results.push_back({sums ? &summed : &space, is_boolean ? boolean_result : dtype});
  }
  evaluate_on_tapes({call.operation, &call.program, dtype, space, call.arguments, span_of(results)},
                    outputs);

  // A temporary would otherwise hold its buffer to the end of the statement.
  for (const Argument& argument : call.arguments) {
    if (argument.expiring != nullptr) *argument.expiring = {};
  }
}

}  // namespace leangrad::detail
