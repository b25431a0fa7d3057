// Some buffers are made before the peak and needed only after it. They are dropped, and the steps
// that made them run again just before they are needed.
//
// Single buffers go first whose bytes cost least to remake from what is still alive. A chain has no
// such buffers, as each is made from the one before. It is cut into segments, which are remade
// whole from their inputs: k segments of a chain of n hold about k + n / k links. A remade segment
// is a chain again, so later rounds can divide it further.
#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "compiler/analysis/liveness.hpp"
#include "compiler/analysis/work.hpp"
#include "compiler/passes/passes.hpp"

namespace leangrad::detail {
namespace {

constexpr std::size_t most_steps_for_one = 32;
// Past these bounds, on the plan's work and on the steps that the search simulates, it gives up.
constexpr double most_work_ratio = 16;
constexpr std::size_t most_simulated = 8'000'000;

// Steps of the script, some of them repeated. A repeat writes new versions of its buffers.
struct Schedule {
  std::vector<std::size_t> steps;
  std::vector<Footprint> footprints;          // With one more, for the results.
  std::vector<std::size_t> originals, bytes;  // Of each version.
  double work = 0;

  std::size_t peak = 0, peak_position = 0;
  double pressure = 0;  // A high norm of the live bytes, which falls if one of equal peaks does.

  void measure() {
    const std::vector<std::size_t> live = live_bytes(footprints, bytes);
    peak_position = static_cast<std::size_t>(std::ranges::max_element(live) - live.begin());
    peak = live[peak_position];
    constexpr int order = 64;
    double sum = 0;
    for (const std::size_t each : live) {
      if (each > peak / 2)
        sum += std::pow(static_cast<double>(each) / static_cast<double>(peak), order);
    }
    pressure = static_cast<double>(peak) * std::pow(sum, 1.0 / order);
  }
};

// Some buffers, and the positions of the steps that make them again.
struct Remake {
  std::vector<std::size_t> dropped = {};
  std::set<std::size_t> slice = {}, inputs = {};
  std::size_t position = nowhere;  // Where they are next needed.
};

// The ways to lower the peak of one schedule.
class PeakCutter {
 public:
  PeakCutter(const Script& script, const std::vector<double>& work, const Schedule& schedule)
      : script_(script),
        work_(work),
        schedule_(schedule),
        steps_(schedule.footprints),
        peak_(schedule.peak_position),
        last_use_(last_uses(steps_, schedule.bytes.size())),
        next_use_(last_use_.size(), nowhere),
        last_early_use_(last_use_.size()),
        writers_(last_use_.size()) {
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      for (const std::size_t buffer : steps_[i].writes) writers_[buffer].push_back(i);
      for (const BufferList* list : {&steps_[i].reads, &steps_[i].writes}) {
        for (const std::size_t buffer : *list) {
          if (i < peak_)
            last_early_use_[buffer] = i;
          else
            next_use_[buffer] = std::min(next_use_[buffer], i);
        }
      }
    }
    for (std::size_t i = 0; i < peak_; ++i) {
      for (const std::size_t buffer : steps_[i].writes) {
        if (writers_[buffer].back() == i && next_use_[buffer] > peak_ &&
            next_use_[buffer] != nowhere && last_use_[buffer] + 1 < steps_.size())
          idle_.push_back(buffer);
      }
    }
  }

  std::size_t idle_count() const { return idle_.size(); }

  std::vector<Remake> single_buffers(std::size_t excess) const {
    std::vector<std::pair<double, std::size_t>> ranked;
    for (const std::size_t buffer : idle_) {
      if (const auto remake = single(buffer, {}))
        ranked.emplace_back(static_cast<double>(spared_by(*remake)) / work_in(*remake), buffer);
    }
    std::ranges::sort(ranked, std::greater());

    std::vector<Remake> remakes;
    std::set<std::size_t> dropped, inputs;
    for (std::size_t spared = 0; const auto& [ratio, buffer] : ranked) {
      std::optional<Remake> remake =
          spared >= excess || inputs.contains(buffer) ? std::nullopt : single(buffer, dropped);
      if (!remake) continue;
      spared += spared_by(*remake);
      dropped.insert(buffer);
      inputs.insert(remake->inputs.begin(), remake->inputs.end());
      remakes.push_back(*std::move(remake));
    }
    return remakes;
  }

  /// Up to `count` segments, from the start. One more, just before the peak, stays as it is.
  std::vector<Remake> segments(std::size_t count, std::size_t excess) const {
    std::vector<Remake> remakes;
    std::size_t spared = 0;
    std::size_t begin = 0;
    for (const std::size_t end : boundaries(count)) {
      Remake remake = segment(std::exchange(begin, end), end);
      if (spared_by(remake) == 0) continue;
      spared += spared_by(remake);
      remakes.push_back(std::move(remake));
      if (spared >= excess) break;
    }
    return remakes;
  }

  Schedule with(std::vector<Remake> remakes) const {
    std::ranges::stable_sort(remakes, {}, &Remake::position);
    Schedule made{{}, {}, schedule_.originals, schedule_.bytes, schedule_.work};
    std::vector<std::size_t> current(made.bytes.size());
    std::iota(current.begin(), current.end(), 0);
    const auto append = [&](std::size_t position, const auto& version_of) {
      Footprint& step = made.footprints.emplace_back(steps_[position]);
      std::ranges::transform(step.reads, step.reads.begin(), version_of);
      std::ranges::transform(step.writes, step.writes.begin(), version_of);
      for (auto& pair : step.overwritable) pair = {version_of(pair.first), version_of(pair.second)};
      if (position < schedule_.steps.size()) made.steps.push_back(schedule_.steps[position]);
    };
    auto remake = remakes.begin();
    for (std::size_t position = 0; position < steps_.size(); ++position) {
      for (; remake != remakes.end() && remake->position == position; ++remake) {
        std::map<std::size_t, std::size_t> fresh;
        for (const std::size_t repeated : remake->slice) {
          for (const std::size_t buffer : steps_[repeated].writes) {
            if (!fresh.emplace(buffer, made.bytes.size()).second) continue;
            made.originals.push_back(schedule_.originals[buffer]);
            made.bytes.push_back(schedule_.bytes[buffer]);
          }
          append(repeated, [&](std::size_t buffer) {
            const bool is_input = remake->inputs.contains(buffer) && !writes(repeated, buffer);
            return is_input ? current[buffer] : fresh.at(buffer);
          });
        }
        made.work += work_in(*remake);
        for (const std::size_t buffer : remake->dropped) current[buffer] = fresh.at(buffer);
      }
      append(position, [&](std::size_t buffer) { return current[buffer]; });
    }
    made.measure();
    return made;
  }

 private:
  bool writes(std::size_t position, std::size_t buffer) const {
    return std::ranges::count(steps_[position].writes, buffer) > 0;
  }

  double work_in(const Remake& remake) const {
    double work = 0;
    for (const std::size_t position : remake.slice) work += work_[schedule_.steps[position]];
    return work;
  }

  std::size_t spared_by(const Remake& remake) const {
    std::size_t freed = 0;
    std::size_t prolonged = 0;
    for (const std::size_t buffer : remake.dropped) freed += schedule_.bytes[buffer];
    for (const std::size_t buffer : remake.inputs)
      prolonged += last_use_[buffer] < peak_ ? schedule_.bytes[buffer] : 0;
    return freed - std::min(freed, prolonged);
  }

  // Whether its writers, from `begin` on, would give the same again.
  bool can_remake(std::size_t buffer, std::size_t begin) const {
    return std::ranges::all_of(writers_[buffer], [&](std::size_t position) {
      const auto is_unchanged = [&](std::size_t read) {
        if (!writes(position, read)) return writers_[read].back() < position;
        return writers_[read].front() >= begin && writers_[read].back() < peak_;
      };
      if (position < begin || position >= peak_) return false;
      const Step& step = script_.steps[schedule_.steps[position]];
      return step.kind != Step::Kind::opaque && !step.is<primitive::Host>() &&
             std::ranges::all_of(steps_[position].reads, is_unchanged);
    });
  }

  // Adds a buffer, with the steps back to those that `is_kept`. If it fails, nothing has changed.
  template <class IsKept>
  bool add_to(Remake& remake, std::size_t dropped, std::size_t begin, std::size_t most_steps,
              const IsKept& is_kept) const {
    std::set<std::size_t> slice, inputs, seen{dropped};
    for (std::vector needed{dropped}; !needed.empty();) {
      const std::size_t buffer = needed.back();
      needed.pop_back();
      if (!can_remake(buffer, begin) || slice.size() > most_steps) return false;
      for (const std::size_t position : writers_[buffer]) {
        if (remake.slice.contains(position) || !slice.insert(position).second) continue;
        for (const std::size_t read : steps_[position].reads) {
          if (!writes(position, read) && (is_kept(read) || !can_remake(read, begin)))
            inputs.insert(read);
          else if (seen.insert(read).second)
            needed.push_back(read);
        }
      }
    }
    remake.slice.merge(slice);
    remake.inputs.merge(inputs);
    remake.dropped.push_back(dropped);
    remake.position = std::min(remake.position, next_use_[dropped]);
    return true;
  }

  std::optional<Remake> single(std::size_t buffer, const std::set<std::size_t>& dropped) const {
    Remake remake;
    const auto is_kept = [&](std::size_t each) {
      return each != buffer && !dropped.contains(each) &&
             (last_use_[each] >= next_use_[buffer] ||
              8 * schedule_.bytes[each] <= schedule_.bytes[buffer]);
    };
    const auto is_dropped = [&](std::size_t each) { return dropped.contains(each); };
    if (!add_to(remake, buffer, 0, most_steps_for_one, is_kept) || spared_by(remake) == 0 ||
        std::ranges::any_of(remake.inputs, is_dropped))
      return std::nullopt;
    return remake;
  }

  // A buffer that is needed far sooner than the others would bring them all back too early.
  Remake segment(std::size_t begin, std::size_t end) const {
    std::vector<std::size_t> buffers;
    std::ranges::copy_if(idle_, std::back_inserter(buffers), [&](std::size_t buffer) {
      return writers_[buffer].front() >= begin && last_early_use_[buffer] < end;
    });
    std::ranges::stable_sort(buffers, {}, [&](std::size_t buffer) { return next_use_[buffer]; });
    Remake remake;
    if (buffers.empty()) return remake;
    const std::size_t soonest = std::midpoint(peak_, next_use_[at_share_of_bytes(buffers, 0.5)]);
    std::erase_if(buffers, [&](std::size_t buffer) { return next_use_[buffer] < soonest; });
    for (const std::size_t buffer : buffers)
      add_to(remake, buffer, begin, nowhere, [](std::size_t /*buffer*/) { return false; });
    return remake;
  }

  std::size_t at_share_of_bytes(const std::vector<std::size_t>& buffers, double share) const {
    double left = 0;
    for (const std::size_t buffer : buffers)
      left += share * static_cast<double>(schedule_.bytes[buffer]);
    const auto found = std::ranges::find_if(buffers, [&](std::size_t buffer) {
      return (left -= static_cast<double>(schedule_.bytes[buffer])) <= 0;
    });
    return found != buffers.end() ? *found : buffers.back();
  }

  // They part the idle bytes about evenly, at places across which little is handed on.
  std::vector<std::size_t> boundaries(std::size_t count) const {
    std::vector<std::int64_t> crossing(peak_ + 2);
    for (std::size_t buffer = 0; buffer < writers_.size(); ++buffer) {
      if (writers_[buffer].empty() || writers_[buffer].front() >= peak_) continue;
      crossing[writers_[buffer].front() + 1] += static_cast<std::int64_t>(schedule_.bytes[buffer]);
      crossing[last_early_use_[buffer] + 1] -= static_cast<std::int64_t>(schedule_.bytes[buffer]);
    }
    std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());

    std::vector<std::size_t> ends;
    for (std::size_t i = 1; i <= count; ++i) {
      const auto place = [&](double offset) {
        const double share = (static_cast<double>(i) + offset) / static_cast<double>(count + 1);
        return crossing.begin() +
               static_cast<std::ptrdiff_t>(writers_[at_share_of_bytes(idle_, share)].back() + 1);
      };
      const auto least = std::min_element(place(-0.1), place(0.1) + 1);
      ends.push_back(std::max(static_cast<std::size_t>(least - crossing.begin()),
                              ends.empty() ? 0 : ends.back()));
    }
    return ends;
  }

  const Script& script_;
  const std::vector<double>& work_;  // Of each of its steps.
  const Schedule& schedule_;
  const std::vector<Footprint>& steps_;
  std::size_t peak_;
  // For each buffer.
  std::vector<std::size_t> last_use_;
  std::vector<std::size_t> next_use_;        // The first from the peak on.
  std::vector<std::size_t> last_early_use_;  // The last before the peak.
  std::vector<BufferList> writers_;
  // The buffers that are alive at the peak but not in use, in the order of their making.
  std::vector<std::size_t> idle_;
};

// The least work within the budget, and otherwise the least memory.
bool is_better(const Schedule& a, const Schedule& b, std::size_t budget) {
  if (a.peak <= budget && b.peak <= budget) return a.work < b.work;
  return b.peak > budget && (a.peak <= budget || a.pressure < b.pressure * 0.999);
}

void adopt_schedule(Script& script, const Schedule& schedule) {
  for (std::size_t i = script.buffers.size(); i < schedule.originals.size(); ++i)
    script.buffers.push_back(script.buffers[schedule.originals[i]]);
  std::vector<std::size_t> times(script.steps.size());
  for (const std::size_t step : schedule.steps) ++times[step];

  std::vector<Step> steps;
  std::vector<bool> has_run(script.steps.size());
  for (std::size_t i = 0; i < schedule.steps.size(); ++i) {
    const std::size_t original = schedule.steps[i];
    Step& step = steps.emplace_back(script.steps[original]);
    const auto is_row_total = [&](const Window& write) {
      return step.is_total(write) && numel_of(write.shape) > 1;
    };
    const bool has_row_totals =
        step.is<primitive::ScatterAdd>() || std::ranges::any_of(step.writes, is_row_total);
    step.is_exact = step.is_exact || (times[original] > 1 && has_row_totals);
    step.is_repeat = step.is_repeat || has_run[original];
    if (has_run[original] && !step.is_exact) step.graph.checks.clear();
    has_run[original] = true;
    const auto rename = [&](std::vector<Window>& windows, const BufferList& versions) {
      std::map<std::size_t, std::size_t> version_of;
      for (const std::size_t version : versions) version_of[schedule.originals[version]] = version;
      for (Window& window : windows) {
        if (version_of.contains(window.buffer)) window.buffer = version_of[window.buffer];
      }
    };
    rename(step.reads, schedule.footprints[i].reads);
    rename(step.writes, schedule.footprints[i].writes);
  }
  script.steps = std::move(steps);
}

}  // namespace

void rematerialise(Script& script, std::size_t bytes) {
  Schedule best{std::vector<std::size_t>(script.steps.size()), footprints_of(script),
                std::vector<std::size_t>(script.buffers.size()), bytes_of_buffers(script),
                work_of(script)};
  std::iota(best.steps.begin(), best.steps.end(), 0);
  std::iota(best.originals.begin(), best.originals.end(), 0);
  best.measure();
  std::vector<double> work;
  for (const Step& step : script.steps) work.push_back(work_of(script, step));

  const double most_work = most_work_ratio * best.work;
  std::size_t simulated = 0;
  for (bool has_improved = true; has_improved && best.peak > bytes && simulated < most_simulated;) {
    const Schedule start = best;
    const PeakCutter cutter(script, work, start);
    const std::size_t excess = start.peak - bytes;
    has_improved = false;
    const auto consider = [&](std::vector<Remake> remakes) {
      if (remakes.empty()) return;
      Schedule next = cutter.with(std::move(remakes));
      simulated += next.steps.size();
      if (next.work > most_work || !is_better(next, best, bytes)) return;
      best = std::move(next);
      has_improved = true;
    };
    consider(cutter.single_buffers(excess));
    // More segments than a few times the root of the length only hold more inputs.
    for (std::size_t count = 1;
         count < cutter.idle_count() && count * count <= 16 * cutter.idle_count();
         count += 1 + count / 4)
      consider(cutter.segments(count, excess));
  }
  if (best.steps.size() == script.steps.size()) return;
  adopt_schedule(script, best);
  remove_dead_code(script);
}

}  // namespace leangrad::detail
