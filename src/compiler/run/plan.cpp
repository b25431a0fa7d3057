#include "compiler/run/plan.hpp"

#include <algorithm>
#include <cstring>

#include "compiler/passes/passes.hpp"
#include "compiler/script/call_recorder.hpp"
#include "compiler/script/forward.hpp"
#include "core/fail.hpp"

namespace leangrad::detail {
namespace {

constexpr std::size_t most_reverse_plans = 8;

}  // namespace

bool PlanCache::KeyOrder::operator()(Key a, Key b) const {
  if (a.size() != b.size()) return a.size() < b.size();
  return std::memcmp(a.data(), b.data(), a.size_bytes()) < 0;
}

std::shared_ptr<const Plan> PlanCache::find(Key key) {
  const std::lock_guard lock(mutex_);
  const auto known = entries_.find(key);
  return known != entries_.end() ? known->second.plan : nullptr;
}

std::shared_ptr<const Plan> PlanCache::find_or_record(
    Key key, const Inputs& inputs, const std::function<Replay()>& make_function) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = entries_.find(key); known != entries_.end()) {
      ++counters->hits;
      known->second.last_use = ++clock_;
      return known->second.plan;
    }
  }
  const auto plan = std::make_shared<const Plan>(make_function(), inputs, counters);
  ++counters->recordings;

  std::shared_ptr<const Plan> evicted;  // It is destroyed after the lock is released.
  const std::lock_guard lock(mutex_);
  const Entry kept =
      entries_.try_emplace({key.begin(), key.end()}, Entry{plan, ++clock_}).first->second;
  if (entries_.size() > capacity_) {
    const auto oldest = std::ranges::min_element(
        entries_, {}, [](const auto& each) { return each.second.last_use; });
    evicted = std::move(oldest->second.plan);
    entries_.erase(oldest);
    ++counters->evictions;
  }
  return kept.plan;
}

Plan::Plan(Replay recorded, const Inputs& inputs, const std::shared_ptr<Counters>& counters)
    : function(std::move(recorded)),
      reverse_plans(most_reverse_plans, counters),
      verbatim_(record_script(function, inputs)),
      recorded_steps_(verbatim_.steps.size()) {
  for (const Tensor* x : inputs.tensors) layouts_.emplace_back(*x);
  remove_dead_code(verbatim_);
  fused_ = verbatim_;
  merge_common_steps(fused_);
  pin_rounding(fused_);
  open_kernels(fused_);
  turn_gathers_into_lookups(fused_);
  remove_dead_code(fused_);
  unroll_short_axes(fused_);
  fuse_kernels(fused_);
  remove_dead_code(fused_);
  recompute_values(fused_);
  remove_dead_code(fused_);
  counters->kernels_built += close_kernels(fused_);
  assign_buffers(fused_);
  add_scalar_regions(fused_);
  assign_buffers(verbatim_);
}

void Plan::run(const Inputs& inputs, std::span<Tensor> results) const {
  std::unique_ptr<ScriptRunner> runner = idle_.take(fused_);
  try {
    runner->run(inputs, results);
  } catch (const DomainError&) {
    // A fused kernel knows neither whose check failed, nor whether another would have failed first.
    return ScriptRunner(verbatim_).run(inputs, results);
  }
  idle_.put_back(std::move(runner));
}

void Plan::advance(std::span<Generator* const> generators) const {
  for (std::size_t i = 0; i < generators.size(); ++i) generators[i]->discard(fused_.advances[i]);
}

void Plan::require_unchanged(const Inputs& inputs) const {
  Tensors tensors;
  std::vector<const Tensor*> addresses;
  tensors.reserve(layouts_.size());
  for (const Tensor* x : inputs.tensors) {
    const Layout& layout = layouts_[tensors.size()];
    const bool has_strides = Layout(*x).strides == layout.strides;
    addresses.push_back(&tensors.emplace_back(has_strides ? *x : layout.imposed_on("compile", *x)));
  }
  const Inputs same{addresses, inputs.generators};
  Script again = record_script(function, same);
  remove_dead_code(again);
  if (!is_same_work(verbatim_, again)) {
    fail<TapeError>(
        "compile",
        "the function must do the same when it is recorded for a gradient, but something "
        "that it captures has changed; pass that as an argument");
  }

  // Only the results show whether an opaque call has changed.
  if (std::ranges::count(again.steps, Step::Kind::opaque, &Step::kind) == 0) return;
  assign_buffers(again);
  Tensors found(results());
  ScriptRunner(verbatim_).run(same, found);
  const Fingerprint expected(found);
  ScriptRunner(again).run(same, found);
  if (Fingerprint(found).differs_from(expected)) throw_not_repeated("compile");
}

}  // namespace leangrad::detail
