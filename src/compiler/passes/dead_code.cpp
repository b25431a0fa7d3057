#include <algorithm>

#include "compiler/passes/open_kernel.hpp"
#include "compiler/passes/passes.hpp"

namespace leangrad::detail {

void remove_dead_code(Script& script) {
  std::vector<bool> is_read(script.buffers.size());
  for (const Window& result : script.results) is_read[result.buffer] = true;
  // The body of a loop writes to its arguments.
  const auto is_unread = [&](const Window& write) {
    return !is_read[write.buffer] && script.buffers[write.buffer].is_computed();
  };

  std::vector<Step> kept;
  for (std::size_t position = script.steps.size(); position-- > 0;) {
    Step& step = script.steps[position];
    if (!step.has_effects() && std::ranges::all_of(step.writes, is_unread)) continue;
    if (!step.graph.code.empty() && !step.is_exact) {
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
