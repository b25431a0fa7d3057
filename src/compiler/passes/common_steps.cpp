#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "compiler/passes/passes.hpp"

namespace leangrad::detail {
namespace {

// Whether its reads never change again, and it alone fills its buffers.
bool is_pure(const Script& script, const std::vector<Uses>& uses, std::size_t index) {
  const Step& step = script.steps[index];
  const auto is_settled = [&](const Window& read) {
    return read.is_number() || uses[read.buffer].is_settled_before(index);
  };
  const auto is_own = [&](const Window& write) {
    return uses[write.buffer].writers == 1 && script.buffers[write.buffer].is_computed();
  };
  return (step.is_kernel() || step.kind == Step::Kind::primitive) && !step.is<primitive::Host>() &&
         std::ranges::all_of(step.reads, is_settled) && std::ranges::all_of(step.writes, is_own);
}

}  // namespace

void merge_common_steps(Script& script) {
  const std::vector<Uses> uses = uses_of(script);
  std::vector<std::size_t> renamed(script.buffers.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  const auto rename = [&](std::vector<Window>& windows) {
    for (Window& window : windows)
      window.buffer = window.is_number() ? nowhere : renamed[window.buffer];
  };

  std::map<std::pair<const Program*, std::vector<std::int64_t>>, std::vector<std::size_t>> seen;
  std::vector<Step> kept;
  for (std::size_t i = 0; i < script.steps.size(); ++i) {
    Step& step = script.steps[i];
    rename(step.reads);
    if (step.kind == Step::Kind::fence) seen.clear();
    if (is_pure(script, uses, i)) {
      std::vector<std::size_t>& alike = seen[{step.program.get(), signature_of(script, step)}];
      const auto same = std::ranges::find_if(
          alike, [&](std::size_t earlier) { return kept[earlier].primitive == step.primitive; });
      if (same != alike.end()) {
        for (std::size_t k = 0; k < step.writes.size(); ++k)
          renamed[step.writes[k].buffer] = kept[*same].writes[k].buffer;
        continue;
      }
      alike.push_back(kept.size());
    }
    kept.push_back(std::move(step));
  }
  script.steps = std::move(kept);
  rename(script.results);
}

}  // namespace leangrad::detail
