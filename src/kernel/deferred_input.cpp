#include "kernel/deferred_input.hpp"

#include <algorithm>

#include "core/layout.hpp"
#include "core/small_vector.hpp"
#include "kernel/launch.hpp"

namespace leangrad::detail {
namespace {

// The part of a broadcast input that lies in a box of the space.
Tensor part_in_box(const View& input, const Shape& corner, const Shape& box) {
  Shape shape = box;
  Strides strides = box;
  std::int64_t offset = 0;
  for (int axis = 0; axis < box.rank(); ++axis) {
    strides[axis] = broadcast_stride(input, axis, box.rank());
    if (strides[axis] == 0) shape[axis] = 1;
    offset += corner[axis] * strides[axis];
  }
  return make_view(input, std::move(shape), std::move(strides), offset);
}

}  // namespace

DeferredInput::DeferredInput(const Program& program, const Shape& space,
                             std::span<const Argument> inputs, DType result, const Shape& seen_as)
    : program_(program), space_(space), inputs_(inputs) {
  storage = this;
  numel = numel_of(space);
  dtype = result;
  shape = seen_as;
  strides = contiguous_strides(seen_as);
}

// The range is cut into boxes, each a run along one axis with all of the axes after it.
void DeferredInput::compute(const char* operation, std::int64_t begin, std::int64_t end,
                            const View& to) const {
  const Strides steps = contiguous_strides(space_);
  for (std::int64_t at = begin; at < end;) {
    const Shape corner = index_of(at, space_);
    Shape box = space_;
    int axis = 0;
    while (at % steps[axis] != 0 || steps[axis] > end - at) box[axis++] = 1;
    box[axis] = std::min((end - at) / steps[axis], space_[axis] - corner[axis]);

    SmallVector<Tensor> parts;
    SmallVector<Argument> inputs;
    for (const Argument& input : inputs_) {
      inputs.push_back(input.view == nullptr ? input
                                             : Argument::of(parts.emplace_back(
                                                   part_in_box(*input.view, corner, box))));
    }
    const Tensor target = make_view(to, box, contiguous_strides(box), at - begin);
    const View* output = Access::view(target);
    launch({operation, &program_, dtype, box, output->numel, span_of(inputs), {&output, 1}});
    at += output->numel;
  }
}

}  // namespace leangrad::detail
