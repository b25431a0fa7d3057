#include "kernel/record/step_recorder.hpp"

#include <atomic>

#include "core/fail.hpp"
#include "kernel/launch.hpp"

namespace leangrad::detail {

std::uint64_t new_script_id() noexcept {
  static std::atomic<std::uint64_t> last_id = 0;
  return ++last_id;
}

std::uint64_t current_script() noexcept {
  return StepRecorder::current() != nullptr ? StepRecorder::current()->id : 0;
}

StepRecorder* StepRecorder::of_script(std::uint64_t script) {
  StepRecorder* recorder = newest_;
  while (recorder != nullptr && recorder->id != script) recorder = recorder->older_;
  return recorder;
}

bool is_deferred(const View& fresh) {
  const View* const view = &fresh;
  for (StepRecorder* each = StepRecorder::current(); each != nullptr; each = each->outer) {
    if (each->defers({&view, 1})) return true;
  }
  return false;
}

void record_copy(const char* operation, const View& from, const View& to) {
  copy_into(operation, {.view = &from}, to);
}

void resolve_symbol(const char* operation, const Storage& storage) {
  const Symbol& symbol = *storage.symbol;
  if (StepRecorder* maker = StepRecorder::of_script(symbol.script); maker && maker->fold(storage))
    return;
  StepRecorder* owner = StepRecorder::current();
  while (owner != nullptr && owner->id != symbol.script) owner = owner->outer;
  if (owner == nullptr) {
    fail<TapeError>(
        operation,
        "this tensor has escaped from a function of compile or vmap, and has no elements anywhere "
        "else; return it from that function, or give it to a rule as an input");
  }
  owner->has_refused = true;
  fail<TapeError>(
      operation,
      owner->region != nullptr ? "a function that vmap runs for all members at once"
                               : "a compiled function",
      " must not read a value that depends on its arguments, nor take a shape from one; "
      "use where() or a mask, return the value, or read it in the forward of a rule");
}

}  // namespace leangrad::detail
