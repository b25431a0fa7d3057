#include "kernel/run.hpp"

#include "core/small_vector.hpp"
#include "kernel/backend.hpp"
#include "kernel/record/step_recorder.hpp"

namespace leangrad::detail {

void run_on_views(const Primitive& primitive, Views reads, Views writes) {
  const char* name = name_of_primitive(primitive);
  const Device device = (writes.empty() ? reads : writes)[0]->device;
  if (!std::holds_alternative<primitive::Transfer>(primitive)) {
    for (const View* view : reads) require_same_device(name, view->device, device);
  }
  for (const View* view : writes) before_writing(*view);
  if (StepRecorder* recorder = StepRecorder::current())
    return recorder->record(primitive, reads, writes);
  for (const View* view : reads) require_elements(name, *view);
  device_backend(device).run(primitive, reads, writes);
}

void run_primitive(const Primitive& primitive, TensorRefs reads, TensorRefs writes) {
  if (!std::holds_alternative<primitive::Host>(primitive) && writes.begin()->get().numel() == 0)
    return;
  SmallVector<const View*> views;
  for (const TensorRefs list : {reads, writes}) {
    for (const Tensor& x : list) {
      if (x.defined()) views.push_back(Access::view(x));
    }
  }
  const Views all = span_of(views);
  run_on_views(primitive, all.first(all.size() - writes.size()), all.last(writes.size()));
}

}  // namespace leangrad::detail
