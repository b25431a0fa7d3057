#include "kernel/record/step_recorder.hpp"

#include <atomic>

#include "core/fail.hpp"

namespace leangrad::detail {

std::uint64_t new_script_id() noexcept {
  static std::atomic<std::uint64_t> last_id = 0;
  return ++last_id;
}

std::uint64_t current_script() noexcept {
  return StepRecorder::current() != nullptr ? StepRecorder::current()->id : 0;
}

void throw_symbolic(const char* operation, const Symbol& symbol) {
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
