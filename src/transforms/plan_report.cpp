#include "leangrad/transforms/plan_report.hpp"

#include <algorithm>
#include <array>
#include <iomanip>
#include <locale>
#include <ostream>
#include <sstream>

#include "autodiff/report/memory_svg.hpp"
#include "compiler/analysis/held_bytes.hpp"
#include "compiler/run/plan.hpp"
#include "compiler/run/within_budget.hpp"
#include "core/text.hpp"
#include "leangrad/transforms/compile.hpp"

namespace leangrad {
namespace detail {
namespace {

const char* kind_of_step(const Step& step) {
  if (step.is_launch()) return "pointwise";
  if (step.kind == Step::Kind::loop) return is_sequence(step) ? "sequence" : "loop";
  if (step.kind == Step::Kind::opaque) return "opaque";
  if (step.writes.empty()) return "check";
  return step.is<primitive::Host>() ? "host" : step.names[0];
}

// `outer` is the row of the loop that the script is in, without the bytes of its tile.
void list_steps(const Script& script, const PlanReport::Kernel& outer,
                std::vector<PlanReport::Kernel>& rows) {
  const Workspace workspace = outer.depth > 0 ? Workspace::counted : Workspace::counted_in_tiles;
  const std::vector<std::size_t> held = held_bytes(script, workspace);
  for (std::size_t i = 0; i < held.size(); ++i) {
    const Step& step = script.steps[i];
    PlanReport::Kernel row{
        kind_of_step(step),
        {step.names.begin(), step.names.end()},
        step.is_launch() || step.writes.empty() ? step.space : step.writes[0].shape,
        outer.live_bytes + held[i],
        outer.depth,
        0,
        outer.is_repeat || step.is_repeat};
    if (step.loop == nullptr) {
      rows.push_back(std::move(row));
      continue;
    }
    row.operations.clear();
    row.shape = step.loop->extent;
    row.tile = step.loop->tile;
    rows.push_back(row);
    row.live_bytes -= own_bytes_of(script, step, workspace);
    ++row.depth;
    list_steps(step.loop->body, row, rows);
    row.is_repeat = true;
    if (!step.loop->checkpoints.empty()) list_steps(step.loop->rest, row, rows);
  }
}

std::string totals_of(const PlanReport& plan) {
  const auto repeats = std::ranges::count_if(plan.kernels, &PlanReport::Kernel::is_repeat);
  return text_of(plan.kernels.size(), " kernels from ", plan.recorded_steps, " steps",
                 repeats > 0 ? text_of(", ", repeats, " of them repeats") : "", "; peak ",
                 plan.peak_bytes, " bytes; it keeps ", plan.constant_bytes, " of constants and ",
                 plan.record_bytes, " of records");
}

}  // namespace

PlanReport report_of(const Plan& plan) {
  PlanReport made{
      {}, plan.recorded_steps(), most_held_bytes(plan.optimised(), Workspace::counted_in_tiles),
      0,  plan.is_replayable(),  plan.record_bytes()};
  made.constant_bytes = constant_bytes_from(plan.verbatim(), 0) +
                        constant_bytes_from(plan.optimised(), plan.verbatim().buffers.size());
  list_steps(plan.optimised(), {}, made.kernels);
  return made;
}

}  // namespace detail

std::string PlanReport::to_svg() const {
  std::vector<detail::TimelineStep> steps;
  for (const Kernel& each : kernels) {
    const char* manner = each.is_repeat ? ", repeated" : each.depth > 0 ? ", in tiles" : "";
    if (each.tile == 0) steps.push_back({each.kind + manner, each.live_bytes});
  }
  return detail::timeline_svg(steps, std::array{detail::totals_of(*this)});
}

std::ostream& operator<<(std::ostream& out, const PlanReport& plan) {
  using detail::text_of;
  if (!plan.is_compiled) return out << "not compiled: " << detail::refers_to_local << '\n';
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << "kind        shape             live bytes  operations\n";
  for (const PlanReport::Kernel& each : plan.kernels) {
    const std::string indent(static_cast<std::size_t>(each.depth), '|');
    text << std::left << std::setw(12) << indent + each.kind + ' ' << std::setw(16)
         << text_of(each.shape) << std::right << std::setw(12) << each.live_bytes << ' ';
    if (each.kind == "loop")
      text << ' ' << detail::divide_up(each.shape[0], each.tile) << " tiles of " << each.tile;
    for (const std::string& operation : each.operations) text << ' ' << operation;
    text << (each.is_repeat ? " (again)\n" : "\n");
  }
  return out << text.str() << detail::totals_of(plan) << '\n';
}

std::ostream& operator<<(std::ostream& out, const CacheStats& stats) {
  return out << stats.hits << " hits, " << stats.recordings << " recordings, " << stats.evictions
             << " evictions, " << stats.kernels_built << " kernels built";
}

}  // namespace leangrad
