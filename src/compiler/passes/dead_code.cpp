#include <algorithm>

#include "compiler/passes/open_kernel.hpp"
#include "compiler/passes/passes.hpp"

namespace leangrad::detail {
namespace {

// What may throw stays, and so does what a user's function may do besides.
bool must_run(const Step& step) {
  if (step.program != nullptr || step.is_kernel())
    return !(step.graph.code.empty() ? step.program->graph() : step.graph).checks.empty();
  return step.kind != Step::Kind::primitive || step.writes.empty();
}

}  // namespace

void remove_dead_code(Script& script) {
  std::vector<bool> is_read(script.buffers.size());
  for (const Window& result : script.results) is_read[result.buffer] = true;
  const auto is_unread = [&](const Window& write) { return !is_read[write.buffer]; };

  std::vector<Step> kept;
  for (std::size_t position = script.steps.size(); position-- > 0;) {
    Step& step = script.steps[position];
    if (!must_run(step) && std::ranges::all_of(step.writes, is_unread)) continue;
    if (!step.graph.code.empty()) {
      std::erase_if(step.writes, is_unread);
      trim(step);
    }
    for (const Window& read : step.reads) {
      if (!read.is_number()) is_read[read.buffer] = true;
    }
    kept.push_back(std::move(step));
  }
  std::ranges::reverse(kept);
  script.steps = std::move(kept);

  for (std::size_t i = 0; i < is_read.size(); ++i) {
    if (!is_read[i]) script.buffers[i].constant = {};
  }
}

}  // namespace leangrad::detail
