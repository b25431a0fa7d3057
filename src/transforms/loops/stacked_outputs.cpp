#include "transforms/loops/stacked_outputs.hpp"

#include "autodiff/rules/rerun.hpp"
#include "autodiff/rules/views.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "kernel/launch.hpp"
#include "kernel/record/step_recorder.hpp"

namespace leangrad::detail {

void StackedOutputs::write(std::int64_t step, std::span<const Tensor> outputs) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    if (step == 0) {
      stacks_.push_back(
          allocate(name_, joined(name_, steps_, output.shape()), output.dtype(), output.device()));
      if (is_recorded_ || is_recorded(outputs))
        StepRecorder::current()->expect_parts(*Access::view(stacks_[i]));
    }
    const Tensor row = select_at(stacks_[i], 0, step);
    require_same_type(name_, "an output", row, output, step);
    copy_into(name_, Argument::of(output), *Access::view(row));
  }
}

void require_budget(const char* name, std::size_t least, std::size_t budget, bool has_outputs) {
  if (budget >= least) return;
  fail<OutOfMemory>(name, has_outputs ? "the outputs and one step need" : "one step needs",
                    " a budget of ", least, " bytes, got ", budget);
}

void require_same_type(const char* name, const char* what, const Tensor& before,
                       const Tensor& after, std::int64_t step) {
  if (after.shape() != before.shape()) {
    fail<ShapeError>(name, what, " must keep its shape ", before.shape(), ", got ", after.shape(),
                     " from step ", step);
  }
  if (after.dtype() != before.dtype()) {
    fail<TypeError>(name, what, " must stay ", before.dtype(), ", got ", after.dtype(),
                    " from step ", step);
  }
}

}  // namespace leangrad::detail
