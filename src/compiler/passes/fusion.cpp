// Steps are placed in order. A kernel joins the earliest group that its dependencies allow, and
// anything else starts a new one at the end. So all the scalar work between two arrays is one
// kernel.
#include <algorithm>
#include <numeric>
#include <optional>
#include <set>

#include "compiler/passes/open_kernel.hpp"
#include "compiler/passes/passes.hpp"
#include "core/layout.hpp"

namespace leangrad::detail {
namespace {

// How far back a kernel looks for a group to join, and how many uses of a buffer are told apart.
constexpr std::size_t most_candidates = 64;
constexpr std::size_t most_touches = 512;

// A group gets no more arrays to write once this many others read its arrays, or else a loop that
// makes and uses one array at a time would make them all first.
constexpr std::size_t most_readers = 2;

// The first and the last element that a window may reach.
std::pair<std::int64_t, std::int64_t> extent_of(const Window& window) {
  const auto [before, after] = reach_of(window.shape, window.strides);
  return {window.offset + before, window.is_table ? max_numel : window.offset + after};
}

// Whether the elements of two windows fall between one another, as two columns do.
bool interleave(const Window& a, const Window& b) {
  if (a.is_table || b.is_table) return false;
  std::int64_t period = 0;
  for (const Strides* strides : {&a.strides, &b.strides}) {
    for (const std::int64_t stride : *strides) period = std::gcd(period, stride);
  }
  return period > 1 && (a.offset - b.offset) % period != 0;
}

struct Touch {
  Window window;
  std::pair<std::int64_t, std::int64_t> extent;
  std::size_t group;
  bool writes;
};

// Who has touched one buffer.
struct History {
  std::vector<Touch> touches;
  std::size_t settled = 0;  // The groups before this one may have touched anything.
};

class Fuser {
 public:
  explicit Fuser(Script& script)
      : script_(script), uses_(uses_of(script)), histories_(script.buffers.size()) {}

  void run() && {
    for (index_ = 0; index_ < script_.steps.size(); ++index_) {
      const Step& step = script_.steps[index_];
      std::optional<std::size_t> group =
          step.is_kernel() && step.fold == Fold::sum ? group_for(step) : std::nullopt;
      if (group) {
        merge(step, groups_[*group]);
      } else {
        group = groups_.size();
        groups_.push_back(step);
        readers_.emplace_back();
      }
      if (step.kind == Step::Kind::fence) first_open_ = groups_.size();
      note(step, *group);
    }
    script_.steps = std::move(groups_);
  }

 private:
  // Whether a group can hand a value that it wrote to a step that joins it, or let it replace that.
  bool is_handed_on(const Touch& touch, const Window& window) const {
    const Step& group = groups_[touch.group];
    return group.is_kernel() && touch.writes && touch.window.has_elements_of(window) &&
           is_forwardable(script_, group, window);
  }

  std::size_t earliest_for(const Window& window, bool writes) const {
    if (window.is_number()) return 0;
    const History& history = histories_[window.buffer];
    const auto [low, high] = extent_of(window);
    std::size_t earliest = history.settled;
    for (const Touch& touch : history.touches) {
      if ((!writes && !touch.writes) || touch.extent.second < low || high < touch.extent.first ||
          interleave(window, touch.window))
        continue;
      earliest = std::max(earliest, touch.group + (is_handed_on(touch, window) ? 0 : 1));
    }
    return earliest;
  }

  // Logic on flags gives the same in any type.
  bool is_logical(const Step& step) const {
    const auto is_flag = [&](const Window& each) {
      return unpacked(each.is_number() ? each.number.dtype : script_.buffers[each.buffer].dtype) ==
             boolean;
    };
    return step.dtype == i64 && std::ranges::all_of(step.reads, is_flag) &&
           std::ranges::all_of(step.writes, is_flag);
  }

  // Loops over arrays are merged only to spare memory traffic.
  static bool shares_an_array(const Step& step, const Step& group) {
    return std::ranges::any_of(step.reads, [&](const Window& read) {
      const auto is_same = [&](const Window& each) { return each.has_elements_of(read); };
      return numel_of(read.shape) > 1 && (std::ranges::any_of(group.reads, is_same) ||
                                          std::ranges::any_of(group.writes, is_same));
    });
  }

  std::optional<std::size_t> group_for(const Step& step) const {
    std::size_t earliest =
        std::max(first_open_, groups_.size() - std::min(groups_.size(), most_candidates));
    for (const Window& read : step.reads) earliest = std::max(earliest, earliest_for(read, false));
    for (const Window& write : step.writes)
      earliest = std::max(earliest, earliest_for(write, true));
    const auto operands = [](const Step& each) { return each.reads.size() + each.writes.size(); };
    const bool writes_an_array = std::ranges::any_of(step.writes, [&](const Window& write) {
      return !step.space.empty() && write.shape == step.space;
    });
    // In a new group, a kernel that only spreads scalars would part its readers from the last one.
    const bool reads_no_array = std::ranges::all_of(
        step.reads, [](const Window& read) { return numel_of(read.shape) == 1; });
    for (std::size_t i = earliest; i < groups_.size(); ++i) {
      const Step& group = groups_[i];
      if (writes_an_array && readers_[i].size() >= most_readers) continue;
      if (group.is_kernel() && group.fold == Fold::sum && group.space == step.space &&
          group.device == step.device &&
          (group.dtype == step.dtype || is_logical(step) || is_logical(group)) &&
          operands(group) + operands(step) <= most_fused_operands &&
          group.graph.code.size() + step.graph.code.size() <= most_fused_instructions &&
          (step.space.empty() || shares_an_array(step, group) ||
           (reads_no_array && i + 1 == groups_.size()))) {
        return i;
      }
    }
    return std::nullopt;
  }

  void merge(const Step& step, Step& group) const {
    if (!is_logical(step)) group.dtype = step.dtype;
    const auto written = [&](const Window& window) {
      return std::ranges::find_if(group.writes,
                                  [&](const Window& each) { return each.has_elements_of(window); });
    };
    std::vector<Value> factorable;
    const std::vector<Value> renamed = copy_values(
        step, std::vector(step.graph.code.size(), true), group, [&](const Window& read) {
          const auto write = written(read);
          if (write == group.writes.end()) return load(group, read);
          if (write->is_factorable) factorable.push_back(write->value);
          return forwarded(script_, group, *write, write->value);
        });
    copy_checks(step, renamed, group);
    for (Window write : step.writes) {
      write.value = renamed[write.value];
      write.is_factorable = write.is_factorable || std::ranges::count(factorable, write.value) > 0;
      if (const auto earlier = written(write); earlier != group.writes.end())
        group.writes.erase(earlier);
      group.writes.push_back(std::move(write));
    }
  }

  void note_reader(const Window& read, std::size_t reader) {
    for (const Touch& touch : histories_[read.buffer].touches) {
      const Shape& space = groups_[touch.group].space;
      if (touch.writes && touch.group != reader && !space.empty() && touch.window.shape == space)
        readers_[touch.group].insert(reader);
    }
  }

  void note(const Step& step, std::size_t group) {
    const auto add = [&](const Window& window, bool writes) {
      History& history = histories_[window.buffer];
      if (history.touches.size() == most_touches) {
        history.settled = std::ranges::max(history.touches, {}, &Touch::group).group + 1;
        history.touches.clear();
      }
      history.touches.push_back({window, extent_of(window), group, writes});
    };
    for (const Window& read : step.reads) {
      if (read.is_number()) continue;
      note_reader(read, group);
      const bool is_updated = std::ranges::any_of(
          step.writes, [&](const Window& each) { return each.has_elements_of(read); });
      if (!is_updated && !uses_[read.buffer].is_settled_before(index_)) add(read, false);
    }
    for (const Window& write : step.writes) add(write, true);
  }

  Script& script_;
  std::vector<Uses> uses_;
  std::vector<History> histories_;
  std::vector<Step> groups_;
  std::vector<std::set<std::size_t>> readers_;  // Of the arrays that each group writes.
  std::size_t first_open_ = 0;                  // After the last fence.
  std::size_t index_ = 0;
};

}  // namespace

void fuse_kernels(Script& script) { Fuser(script).run(); }

}  // namespace leangrad::detail
