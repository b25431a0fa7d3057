// Checks may change places, since a plan that fails finds the first failure apart. But users' code
// runs only after all the checks before it, and a check on the host guards the buffer that it
// reads.
#include "compiler/analysis/dependencies.hpp"

#include <utility>

namespace leangrad::detail {

Dependencies::Dependencies(const Script& script)
    : before(script.steps.size()), after(script.steps.size()) {
  std::vector<std::size_t> writers(script.buffers.size(), nowhere);
  std::vector<SmallVector<std::size_t, 2>> readers(script.buffers.size());  // Since then.
  std::vector<std::size_t> effects;  // Since the last call of users' code, and with it.

  for (std::size_t i = 0; i < script.steps.size(); ++i) {
    const Step& step = script.steps[i];
    const auto follow = [&](std::size_t earlier, std::size_t buffer) {
      if (earlier == nowhere || earlier == i) return;
      before[i].push_back({earlier, buffer});
      after[earlier].push_back({i, buffer});
    };
    for (const Window& read : step.reads) {
      if (read.is_number()) continue;
      follow(writers[read.buffer], read.buffer);
      readers[read.buffer].push_back(i);
      if (step.is<primitive::Host>() && step.writes.empty()) writers[read.buffer] = i;
    }
    for (const Window& write : step.writes) {
      follow(std::exchange(writers[write.buffer], i), write.buffer);
      for (const std::size_t reader : std::exchange(readers[write.buffer], {}))
        follow(reader, write.buffer);
    }
    if (step.kind == Step::Kind::opaque) {
      for (const std::size_t earlier : std::exchange(effects, {})) follow(earlier, nowhere);
    }
    if (step.kind != Step::Kind::fence && step.has_effects()) effects.push_back(i);
  }
}

void reorder(Script& script, const std::vector<std::size_t>& order) {
  std::vector<Step> steps;
  steps.reserve(order.size());
  for (const std::size_t i : order) steps.push_back(std::move(script.steps[i]));
  script.steps = std::move(steps);
}

}  // namespace leangrad::detail
