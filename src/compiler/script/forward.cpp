#include "compiler/script/forward.hpp"

#include <algorithm>

#include "autodiff/rules/rerun.hpp"
#include "core/fail.hpp"
#include "kernel/record/step_recorder.hpp"

namespace leangrad::detail {

Tensors run_forward(const char* name, const Replay& replay, Frame& frame) {
  const FirstRunScope first_run;
  fence();
  const bool has_tracked_input = std::ranges::any_of(frame.tensors, &Tensor::requires_grad);
  Tensors results = replay.run(frame);
  if (!std::ranges::all_of(results, &Tensor::defined)) throw_undefined(name);
  if (!has_tracked_input && std::ranges::any_of(results, &Tensor::requires_grad)) {
    fail<TapeError>(name, "the function must not capture a tracked tensor; pass it as an argument");
  }
  return results;
}

}  // namespace leangrad::detail
