#include "compiler/run/within_budget.hpp"

#include "compiler/script/call_recorder.hpp"
#include "core/fail.hpp"

namespace leangrad::detail {

void run_within_budget(std::size_t budget_bytes, const std::function<void()>& work) {
  if (budget_bytes == no_memory_limit || StepRecorder::current() != nullptr) return work();
  const Replay function = make_replay([&](Frame& /*frame*/) {
    work();
    return std::vector<Tensor>();
  });
  if (!record_script(function, {}, {budget_bytes}, budget_bytes / 8).is_replayable)
    throw_cannot_keep_budget(refers_to_local);
}

void throw_cannot_keep_budget(const char* cause) {
  fail<OutOfMemory>(
      "compile",
      "no plan keeps to the budget, because the function can only run uncompiled: ", cause);
}

}  // namespace leangrad::detail
