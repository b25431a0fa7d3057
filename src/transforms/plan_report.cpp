#include "leangrad/transforms/plan_report.hpp"

#include <iomanip>
#include <locale>
#include <ostream>
#include <sstream>

namespace leangrad {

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
