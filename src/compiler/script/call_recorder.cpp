#include "compiler/script/call_recorder.hpp"

#include <unordered_map>

#include "compiler/script/forward.hpp"
#include "compiler/script/script_recorder.hpp"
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
  CallRecorder(const Inputs& inputs, const void* stack_top)
      : ScriptRecorder(compile_name, new_script_id(), stack_top),
        inputs_(inputs),
        runner_(script_) {
    runner_.start(inputs);
  }

  Script run(const Replay& function) && {
    const Scope scope(this);
    try {
      Frame frame;
      for (std::size_t i = 0; i < inputs_.tensors.size(); ++i) frame.tensors.push_back(stand_in(i));
      for (const Generator* each : inputs_.generators) {
        frame.generators.push_back(
            GeneratorAccess::stand_in(*each, static_cast<int>(frame.generators.size())));
      }
      // No stand-in is ever the last handle to its buffer, so none is overwritten.
      const Tensors arguments = frame.tensors;
      for (const Tensor& result : run_forward(compile_name, function, frame))
        script_.results.push_back(window_on(*Access::view(result)));
      for (const Generator& each : frame.generators)
        script_.advances.push_back(
            GeneratorAccess::advance_of(compile_name, each, script_.advances.size()));
      script_.skeleton = std::move(frame.skeleton);
    } catch (...) {
      if (script_.is_replayable) {
        // Uncompiled, a check that came earlier would have thrown first.
        if (!is_catching_up_) catch_up();
        throw;
      }
    }
    if (script_.is_replayable) return std::move(script_);
    Script empty;
    empty.is_replayable = false;
    return empty;
  }

  using ScriptRecorder::record;
  Tensors record(const char* called, const Tensors& inputs, Opaque opaque) override {
    Step step{.kind = Step::Kind::opaque, .names = {called}, .opaque = std::move(opaque)};
    for (const Tensor& input : inputs) step.reads.push_back(window_on(*Access::view(input)));
    catch_up();

    Tensors found;
    {
      const Scope pause(nullptr);
      for (const Window& read : step.reads) found.push_back(runner_.tensor_in(read));
      found = call_untracked(called, step.opaque, found);
    }
    Tensors results;
    for (Tensor& elements : found) {
      const View& like = view_of(called, elements);
      step.writes.push_back(written(*Access::view(results.emplace_back(
                                        allocate(called, like.shape, like.dtype, like.device))),
                                    false));
      const Scope pause(nullptr);
      runner_.adopt(called, step.writes.back().buffer, std::move(elements));
    }
    script_.steps.push_back(std::move(step));
    steps_run_ = script_.steps.size();
    return results;
  }

 private:
  Buffer captured(const Storage& storage) override {
    require_elements(compile_name, storage);
    return {Buffer::Origin::constant, storage.shape, storage.dtype, storage.device,
            kept_for_later(storage, most_copied_bytes)};
  }

  [[noreturn]] void abandon() override {
    script_.is_replayable = false;
    throw Abandoned{};
  }

  // Each gets a buffer of its own, whatever storage the arguments share in this one call.
  Tensor stand_in(std::size_t argument) {
    if (!inputs_.tensors[argument]->defined()) return {};
    const View& view = *Access::view(*inputs_.tensors[argument]);
    if (view.numel == 0) return allocate(compile_name, view.shape, view.dtype, view.device);
    Tensor standing =
        allocate_strided(compile_name, view.shape, view.strides, view.dtype, view.device);
    const Storage& extent = *Access::view(standing)->storage;
    add_symbol(extent,
               {Buffer::Origin::argument, extent.shape, view.dtype, view.device, {}, argument});
    origins_[extent.symbol->buffer] = window_on(*Access::view(standing)).offset;
    return standing;
  }

  // Runs the steps so far. A buffer that the function no longer holds goes after its last use.
  void catch_up() {
    const Scope pause(nullptr);
    std::unordered_map<std::size_t, std::size_t> last_uses;
    for (std::size_t i = steps_run_; i < script_.steps.size(); ++i) {
      for (const Window& read : script_.steps[i].reads) last_uses[read.buffer] = i;
      for (const Window& write : script_.steps[i].writes) last_uses[write.buffer] = i;
    }
    std::vector<std::vector<std::size_t>> dying(script_.steps.size() - steps_run_);
    std::erase_if(computed_, [&](const auto& each) {
      if (!each.first.expired()) return false;
      if (const auto last = last_uses.find(each.second); last != last_uses.end()) {
        dying[last->second - steps_run_].push_back(each.second);
      } else {
        runner_.release(each.second);
      }
      return true;
    });
    is_catching_up_ = true;
    for (const std::vector<std::size_t>& buffers : dying) {
      runner_.run_step(steps_run_++);
      for (const std::size_t buffer : buffers) runner_.release(buffer);
    }
    is_catching_up_ = false;
  }

  Inputs inputs_;
  ScriptRunner runner_;
  std::size_t steps_run_ = 0;
  bool is_catching_up_ = false;
};

}  // namespace

Script record_script(const Replay& function, const Inputs& inputs) {
  return CallRecorder(inputs, __builtin_frame_address(0)).run(function);
}

}  // namespace leangrad::detail
