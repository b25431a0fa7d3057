#include "compiler/analysis/repetitions.hpp"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include <boost/container_hash/hash.hpp>

namespace leangrad::detail {
namespace {

// A larger step takes longer than it does to record, and gains from the passes over the whole.
constexpr std::int64_t most_repeated_elements = 4096;

// Fewer steps are no more code than a loop, with the copies around it.
constexpr std::size_t least_times = 8;
constexpr std::size_t least_repeated_steps = 128;

// Some step of a loop's body occurs in it no more often than this.
constexpr int most_occurrences = 16;

class RepetitionFinder {
 public:
  explicit RepetitionFinder(const Script& script)
      : script_(script), steps_(script.steps), next_alike_(steps_.size(), nowhere) {
    std::unordered_map<std::size_t, std::size_t> later;
    for (std::size_t i = steps_.size(); i-- > 0;) {
      if (!may_repeat(steps_[i])) continue;
      const auto [known, is_new] = later.try_emplace(hash_of(steps_[i]), i);
      next_alike_[i] = is_new ? steps_.size() : std::exchange(known->second, i);
    }
  }

  std::vector<Repetition> find() && {
    std::vector<Repetition> found;
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      if (const auto repetition = around(i, found.empty() ? 0 : found.back().end()))
        i = found.emplace_back(*repetition).end() - 1;
    }
    return found;
  }

 private:
  // Host code cannot be compared.
  static bool may_repeat(const Step& step) {
    const auto is_small = [](const Window& each) {
      return numel_of(each.shape) <= most_repeated_elements;
    };
    if (step.is_kernel()) return numel_of(step.space) <= most_repeated_elements;
    return step.kind == Step::Kind::fence ||
           (step.kind == Step::Kind::primitive && !step.is<primitive::Host>() &&
            std::ranges::all_of(step.writes, is_small));
  }

  static std::size_t hash_of(const Step& step) {
    std::size_t hash = boost::hash_value(step.program.get()) + step.primitive.index();
    boost::hash_range(hash, step.space.begin(), step.space.end());
    for (const Window& read : step.reads) boost::hash_combine(hash, read.is_number());
    return hash;
  }

  bool are_alike(const Window& a, const Window& b) const {
    if (a.is_number() || b.is_number())
      return a.buffer == b.buffer && a.number.dtype == b.number.dtype;
    const Buffer &x = script_.buffers[a.buffer], &y = script_.buffers[b.buffer];
    return a.shape == b.shape && a.strides == b.strides &&
           (&x == &y || (x.origin == y.origin && x.dtype == y.dtype && x.device == y.device &&
                         x.shape == y.shape));
  }

  bool are_alike(const Step& a, const Step& b) const {
    const auto alike = [&](const Window& x, const Window& y) { return are_alike(x, y); };
    return a.kind == b.kind && a.program == b.program && a.dtype == b.dtype && a.fold == b.fold &&
           a.device == b.device && a.space == b.space && a.primitive == b.primitive &&
           a.names == b.names && std::ranges::equal(a.reads, b.reads, alike) &&
           std::ranges::equal(a.writes, b.writes, alike);
  }

  // Whether the two steps after this one, a period apart, are the same with each operand moved
  // alike.
  bool continues(std::size_t first, std::size_t period) const {
    if (first + 2 * period >= steps_.size() || next_alike_[first] == nowhere) return false;
    const Step &a = steps_[first], &b = steps_[first + period], &c = steps_[first + 2 * period];
    if (next_alike_[first + period] == nowhere || next_alike_[first + 2 * period] == nowhere ||
        !are_alike(a, b) || !are_alike(b, c))
      return false;
    for (std::size_t i = 0; i < a.operands(); ++i) {
      const Window &x = a.operand(i), &y = b.operand(i), &z = c.operand(i);
      if (y.buffer - x.buffer != z.buffer - y.buffer || y.offset - x.offset != z.offset - y.offset)
        return false;
    }
    return true;
  }

  std::optional<Repetition> around(std::size_t step, std::size_t earliest) {
    std::size_t next = next_alike_[step];
    for (int tries = 0; tries < most_occurrences && next < steps_.size(); ++tries) {
      const std::size_t period = std::exchange(next, next_alike_[next]) - step;
      if (!continues(step, period)) continue;
      std::size_t& last = tried_until_[period];
      if (step < last) continue;
      std::size_t begin = step;
      while (begin > earliest && continues(begin - 1, period)) --begin;
      for (last = step; continues(last, period);) ++last;
      const std::size_t times = (last - begin) / period + 2;
      if (times >= least_times && times * period >= least_repeated_steps)
        return Repetition{begin, period, times};
    }
    return std::nullopt;
  }

  const Script& script_;
  const std::vector<Step>& steps_;
  std::vector<std::size_t> next_alike_;  // Nowhere, for a step that is never part of a loop.
  std::unordered_map<std::size_t, std::size_t> tried_until_;  // By period.
};

}  // namespace

std::vector<Repetition> repetitions_in(const Script& script) {
  if (script.steps.size() < least_repeated_steps) return {};
  return RepetitionFinder(script).find();
}

}  // namespace leangrad::detail
