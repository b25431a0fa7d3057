#include "compiler/script/call_recorder.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "compiler/run/first_failure.hpp"
#include "compiler/script/deferred_constants.hpp"
#include "compiler/script/forward.hpp"
#include "compiler/script/script_recorder.hpp"
#include "core/memory/allocator.hpp"
#include "random/generator_access.hpp"

namespace leangrad::detail {
namespace {

constexpr const char* compile_name = "compile";

// The owner of an adopted buffer could change it, but not the constants that were folded from it.
constexpr std::size_t most_copied_bytes = std::size_t{16} << 20U;

// It unwinds a function whose recording is of no use. No handler for std::exception gets it.
struct Abandoned {};

class CallRecorder final : public ScriptRecorder {
 public:
  CallRecorder(const Inputs& inputs, const PlanLimits& limits, std::size_t foldable_bytes,
               const void* stack_top)
      : ScriptRecorder(compile_name, new_script_id(), stack_top),
        inputs_(inputs),
        limits_(limits),
        foldable_bytes_(foldable_bytes),
        deferred_(script_, id, limits, foldable_bytes),
        runner_(script_) {
    runner_.start(inputs);
  }

  Script run(const Replay& function) && {
    const Scope scope(this);
    try {
      Frame frame;
      // Each gets a buffer of its own, whatever storage the arguments share in this one call.
      for (const Tensor* x : inputs_.tensors)
        frame.tensors.push_back(x->defined() ? stand_in(*Access::view(*x), frame.tensors.size())
                                             : *x);
      argument_bytes_ = usage_.net_bytes();
      for (const Generator* each : inputs_.generators) {
        frame.generators.push_back(
            GeneratorAccess::stand_in(*each, static_cast<int>(frame.generators.size())));
      }
      // No stand-in is ever the last handle to its buffer, so none is overwritten.
      const Tensors arguments = frame.tensors;
      for (const Tensor& result : run_forward(compile_name, function, frame))
        script_.results.push_back(stored_window_on(result));
      for (const Generator& each : frame.generators)
        script_.advances.push_back(
            GeneratorAccess::advance_of(compile_name, each, script_.advances.size()));
      script_.skeleton = std::move(frame.skeleton);
    } catch (...) {
      if (script_.is_replayable) {
        // Uncompiled, a check that came earlier would have thrown first.
        if (!is_catching_up_) elements_of({});
        fold_survivors();
        throw;
      }
    }
    fold_survivors();
    if (script_.is_replayable) return std::move(script_);
    Script empty;
    empty.is_replayable = false;
    return empty;
  }

  void record(const Launch& launch) override {
    const auto pattern = deferred_.prepare(launch);
    if (pattern && !owns(launch.outputs[0])) expect_parts(*launch.outputs[0]->storage);
    ScriptRecorder::record(launch);
    deferred_.conclude(launch, pattern);
  }

  void record(const Primitive& primitive, Views reads, Views writes) override {
    deferred_.prepare(reads, writes);
    ScriptRecorder::record(primitive, reads, writes);
    deferred_.check_new_steps();
  }

  Tensors record(const char* called, const Tensors& inputs, Opaque opaque) override {
    Step step{.kind = Step::Kind::opaque, .names = {called}, .opaque = std::move(opaque)};
    for (const Tensor& input : inputs) step.reads.push_back(stored_window_on(input));
    Tensors found = elements_of(step.reads);
    {
      const Scope pause(nullptr);
      const ThreadUsage usage;
      Tensors made = call_untracked(called, step.opaque, found);
      // A result that it does not own outright is copied.
      for (const Tensor& each : made)
        step.opaque_bytes += is_overwritable(view_of(called, each)) ? 0 : each.logical_bytes();
      step.opaque_bytes += static_cast<std::size_t>(usage.peak_bytes() -
                                                    std::max<std::int64_t>(usage.net_bytes(), 0));
      found = std::move(made);
    }
    Tensors results;
    for (Tensor& elements : found) {
      const View& like = view_of(called, elements);
      step.writes.push_back(written(*Access::view(results.emplace_back(
                                        allocate(called, like.shape, like.dtype, like.device))),
                                    false));
      const Scope pause(nullptr);
      if (!is_over_budget()) runner_.adopt(called, step.writes.back().buffer, std::move(elements));
    }
    script_.steps.push_back(std::move(step));
    steps_run_ = script_.steps.size();
    deferred_.check_new_steps();
    return results;
  }

  void record(ScriptLoop sequence, std::span<const Tensor> ports) override {
    for (const Tensor& each : ports) {
      if (const View* view = Access::view(each)) deferred_.prepare({&view, 1}, {});
    }
    ScriptRecorder::record(std::move(sequence), ports);
    deferred_.check_new_steps();
  }

  std::optional<std::size_t> room_for_states() const override { return foldable_bytes_; }
  TileSize tile_size() const override { return limits_.tile_size(); }

  bool defers(Views writes) override { return !deferred_.may_fold(writes); }

  bool fold(const Storage& storage) override {
    if (!deferred_.is_deferred(*storage.symbol)) return false;
    deferred_.fold(std::array{&storage});
    return true;
  }

 private:
  // For a tensor that is needed whole, as a result or an opaque call's operand is.
  Window stored_window_on(const Tensor& x) {
    const View* const view = Access::view(x);
    deferred_.prepare({&view, 1}, {});
    return window_on(*view);
  }

  // Something that outlives the recording holds these, as a rule or a cache may.
  void fold_survivors() {
    std::vector<const Storage*> survivors;
    for (const auto& [symbol, buffer, storage] : computed_) {
      if (!symbol.expired() && deferred_.is_deferred(*storage->symbol))
        survivors.push_back(storage);
    }
    deferred_.fold(survivors);
  }

  Buffer captured(const Storage& storage) override {
    require_elements(compile_name, storage);
    return {Buffer::Origin::constant, storage.shape, storage.dtype, storage.device,
            kept_for_later(storage, most_copied_bytes)};
  }

  [[noreturn]] void abandon() override {
    script_.is_replayable = false;
    throw Abandoned{};
  }

  bool is_over_budget() const {
    return std::cmp_greater(usage_.peak_bytes() - argument_bytes_, limits_.budget_bytes);
  }

  // Once the steps as they were recorded would pass the budget, each call needs a plan of its own.
  Tensors elements_of(const std::vector<Window>& windows) {
    const Scope pause(nullptr);
    is_catching_up_ = true;
    Tensors found;
    if (is_over_budget()) {
      runner_.finish();
      found = run_recorded(script_, windows, inputs_, limits_);
    } else {
      catch_up();
      for (const Window& each : windows) found.push_back(runner_.tensor_in(each));
    }
    is_catching_up_ = false;
    return found;
  }

  // Runs the steps so far. A buffer that the function no longer holds goes after its last use.
  void catch_up() {
    std::unordered_map<std::size_t, std::size_t> last_uses;
    for (std::size_t i = steps_run_; i < script_.steps.size(); ++i) {
      for (const Window& read : script_.steps[i].reads) last_uses[read.buffer] = i;
      for (const Window& write : script_.steps[i].writes) last_uses[write.buffer] = i;
    }
    std::vector<std::vector<std::size_t>> dying(script_.steps.size() - steps_run_);
    std::erase_if(computed_, [&](const auto& each) {
      if (!each.symbol.expired()) return false;
      if (const auto last = last_uses.find(each.buffer); last != last_uses.end()) {
        dying[last->second - steps_run_].push_back(each.buffer);
      } else {
        runner_.release(each.buffer);
      }
      return true;
    });
    for (const std::vector<std::size_t>& buffers : dying) {
      runner_.run_step(steps_run_++);
      for (const std::size_t buffer : buffers) runner_.release(buffer);
    }
  }

  Inputs inputs_;
  PlanLimits limits_;
  std::size_t foldable_bytes_;
  ThreadUsage usage_;  // Stand-ins count as if they had elements.
  std::int64_t argument_bytes_ = 0;
  DeferredConstants deferred_;
  ScriptRunner runner_;
  std::size_t steps_run_ = 0;
  bool is_catching_up_ = false;
};

}  // namespace

Script record_script(const Replay& function, const Inputs& inputs, const PlanLimits& limits,
                     std::size_t foldable_bytes) {
  return CallRecorder(inputs, limits, foldable_bytes, __builtin_frame_address(0)).run(function);
}

}  // namespace leangrad::detail
