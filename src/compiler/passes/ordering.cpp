// Two passes that make a plan indifferent to the order in which independent statements were
// written.
#include <algorithm>
#include <functional>

#include "compiler/analysis/dependencies.hpp"
#include "compiler/analysis/liveness.hpp"
#include "compiler/passes/passes.hpp"

namespace leangrad::detail {
namespace {

constexpr std::int64_t much_larger = 8;
constexpr std::int64_t least_parted_elements = 4096;
constexpr std::size_t farthest_hoist = 256;

// A script that holds less is left in its order, which keeps its scalar work together.
constexpr std::size_t least_reordered_bytes = std::size_t{32} << 10U;

// One that writes a part of a buffer, as padding does, makes all of that live.
std::int64_t size_of_step(const Script& script, const Step& step) {
  std::int64_t size = step.is_launch() ? numel_of(step.space) : 0;
  for (const Window& read : step.reads) size = std::max(size, numel_of(read.shape));
  for (const Window& write : step.writes)
    size = std::max(size, numel_of(script.buffers[write.buffer].shape));
  return size;
}

// Runs each step only when another needs it, or as soon as it would take no more than it frees.
class DemandOrder {
 public:
  DemandOrder(const Script& script, const std::vector<Footprint>& footprints,
              const std::vector<std::size_t>& bytes)
      : needs_(script),
        footprints_(footprints),
        bytes_(bytes),
        users_(bytes.size()),
        users_left_(bytes.size()),
        is_live_(bytes.size()),
        is_done_(script.steps.size()) {
    for (const auto& earlier : needs_.before) waiting_for_.push_back(earlier.size());
    for (std::size_t i = 0; i < footprints.size(); ++i) {
      for (const std::size_t buffer : footprints[i].reads) users_[buffer].push_back(i);
    }
    std::ranges::transform(users_, users_left_.begin(), std::ranges::size);
  }

  std::vector<std::size_t> find() && {
    for (std::size_t i = 0; i < is_done_.size(); ++i) {
      if (needs_.after[i].empty()) demand(i);
    }
    return std::move(order_);
  }

 private:
  void demand(std::size_t root) {
    for (std::vector stack{root}; !stack.empty();) {
      const std::size_t step = stack.back();
      if (is_done_[step] || waiting_for_[step] == 0) {
        stack.pop_back();
        run_with_free_steps(step);
        continue;
      }
      const auto first = std::ssize(stack);
      for (const Dependency& each : needs_.before[step]) stack.push_back(each.step);
      std::sort(stack.begin() + first, stack.end(), std::greater());
    }
  }

  bool is_free(std::size_t step) const {
    std::size_t taken = 0;
    std::size_t spared = 0;
    for (const std::size_t buffer : footprints_[step].writes)
      taken += is_live_[buffer] ? 0 : bytes_[buffer];
    for (const std::size_t buffer : footprints_[step].reads)
      spared += users_left_[buffer] == 1 ? bytes_[buffer] : bytes_[buffer] / much_larger;
    return taken <= spared;
  }

  void run_with_free_steps(std::size_t first) {
    for (std::vector ready{first}; !ready.empty();) {
      const std::size_t step = ready.back();
      ready.pop_back();
      if (step == is_done_.size() || is_done_[step] || waiting_for_[step] > 0 ||
          (step != first && !is_free(step)))
        continue;
      is_done_[step] = true;
      order_.push_back(step);
      for (const std::size_t buffer : footprints_[step].writes) is_live_[buffer] = true;
      for (const std::size_t buffer : footprints_[step].reads) {
        if (--users_left_[buffer] == 1)
          ready.insert(ready.end(), users_[buffer].begin(), users_[buffer].end());
      }
      for (const Dependency& later : needs_.after[step]) {
        if (--waiting_for_[later.step] == 0) ready.push_back(later.step);
      }
    }
  }

  const Dependencies needs_;
  const std::vector<Footprint>& footprints_;
  const std::vector<std::size_t>& bytes_;
  std::vector<BufferList> users_;
  std::vector<std::size_t> users_left_, waiting_for_, order_;
  std::vector<bool> is_live_, is_done_;
};

}  // namespace

void hoist_small_steps(Script& script) {
  std::vector<std::int64_t> sizes(script.steps.size());
  std::ranges::transform(script.steps, sizes.begin(),
                         [&](const Step& step) { return size_of_step(script, step); });
  if (sizes.empty() || std::ranges::max(sizes) < least_parted_elements) return;

  const Dependencies needs(script);
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    std::size_t place = order.size();
    for (std::size_t k = order.size(); k > 0 && order.size() - k < farthest_hoist; --k) {
      const Step& passed = script.steps[order[k - 1]];
      if (passed.kind == Step::Kind::fence || script.steps[i].kind == Step::Kind::fence ||
          std::ranges::count(needs.before[i], order[k - 1], &Dependency::step) > 0)
        break;
      if (passed.is_kernel() &&
          sizes[order[k - 1]] >= std::max(much_larger * sizes[i], least_parted_elements))
        place = k - 1;
    }
    order.insert(order.begin() + static_cast<std::ptrdiff_t>(place), i);
  }
  reorder(script, order);
}

void order_steps(Script& script) {
  std::erase_if(script.steps, [](const Step& step) { return step.kind == Step::Kind::fence; });
  const std::vector<Footprint> footprints = footprints_of(script);
  const std::vector<std::size_t> bytes = bytes_of_buffers(script);
  const std::size_t peak = peak_bytes(footprints, bytes);
  if (peak < least_reordered_bytes) return;

  const std::vector<std::size_t> order = DemandOrder(script, footprints, bytes).find();
  std::vector<Footprint> reordered;
  reordered.reserve(footprints.size());
  for (const std::size_t i : order) reordered.push_back(footprints[i]);
  reordered.push_back(footprints.back());
  if (peak_bytes(reordered, bytes) < peak - peak / 64) reorder(script, order);
}

}  // namespace leangrad::detail
