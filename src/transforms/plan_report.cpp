#include "leangrad/transforms/plan_report.hpp"

#include <algorithm>
#include <iomanip>
#include <locale>
#include <ostream>
#include <sstream>

#include "compiler/run/plan.hpp"
#include "leangrad/transforms/compile.hpp"

namespace leangrad {
namespace detail {

PlanReport report_of(const Plan& plan) {
  const Script& script = plan.optimised();
  PlanReport made{{}, plan.recorded_steps(), 0, 0, plan.is_replayable()};
  for (const Buffer& buffer : plan.verbatim().buffers)
    made.constant_bytes += buffer.constant.defined() ? buffer.bytes() : 0;
  std::size_t live = script.scratch_bytes;
  std::vector<bool> is_live(script.buffers.size());
  for (const Step& step : script.steps) {
    if (step.kind == Step::Kind::fence) continue;
    for (const Window& write : step.writes) {
      const Buffer& buffer = script.buffers[write.buffer];
      if (buffer.scratch_offset == nowhere && !is_live[write.buffer]) live += buffer.bytes();
      is_live[write.buffer] = true;
    }
    const char* other = step.kind == Step::Kind::opaque ? "opaque"
                        : step.writes.empty()           ? "check"
                        : step.is<primitive::Host>()    ? "host"
                                                        : step.names[0];
    const bool is_launch = step.program != nullptr;
    made.kernels.push_back({is_launch ? "pointwise" : other,
                            {step.names.begin(), step.names.end()},
                            is_launch || step.writes.empty() ? step.space : step.writes[0].shape,
                            live});
    made.peak_bytes = std::max(made.peak_bytes, live);
    for (const std::size_t buffer : step.frees) live -= script.buffers[buffer].bytes();
  }
  return made;
}

}  // namespace detail

std::ostream& operator<<(std::ostream& out, const PlanReport& plan) {
  if (!plan.is_compiled)
    return out << "not compiled: a rule or a lambda refers to a local variable; capture by value\n";
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << "kind        shape             live bytes  operations\n";
  for (const auto& [kind, operations, shape, live_bytes] : plan.kernels) {
    std::ostringstream sizes;
    sizes << shape;
    text << std::left << std::setw(12) << kind << std::setw(16) << sizes.str() << std::right
         << std::setw(12) << live_bytes << ' ';
    for (const std::string& operation : operations) text << ' ' << operation;
    text << '\n';
  }
  text << plan.kernels.size() << " kernels from " << plan.recorded_steps << " steps; peak "
       << plan.peak_bytes << " bytes, and " << plan.constant_bytes << " of constants\n";
  return out << text.str();
}

std::ostream& operator<<(std::ostream& out, const CacheStats& stats) {
  return out << stats.hits << " hits, " << stats.recordings << " recordings, " << stats.evictions
             << " evictions, " << stats.kernels_built << " kernels built";
}

}  // namespace leangrad
