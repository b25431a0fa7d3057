#include "compiler/script/script_recorder.hpp"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "compiler/script/constant_folding.hpp"
#include "compiler/script/forward.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "kernel/evaluate.hpp"
#include "kernel/launch.hpp"
#include "random/generator_access.hpp"

namespace leangrad::detail {
namespace {

constexpr const char* compile_name = "compile";

std::shared_ptr<const Program> share(const Program& program) {
  return {program.is_shared() ? program.owner() : nullptr, &program};
}

// The owner of an adopted buffer could change it, but not the constants that were folded from it.
Tensor frozen(const Storage& storage) {
  constexpr std::size_t most_copied_bytes = std::size_t{16} << 20U;
  if (storage.owner == nullptr || storage.bytes > most_copied_bytes) return Access::share(&storage);
  const StepRecorder::Scope pause(nullptr);
  return materialise(compile_name, storage);
}

// It unwinds a function whose recording is of no use. No handler for std::exception gets it.
struct Abandoned {};

class ScriptRecorder final : public StepRecorder {
 public:
  explicit ScriptRecorder(const Inputs& inputs) : inputs_(inputs), runner_(script_) {
    runner_.start(inputs);
  }

  Script run(const Replay& function) && {
    const Scope scope(this);
    stack_top_ = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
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
      note_advances(frame.generators);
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

  void record(const Launch& launch) override {
    if (fold_if_constant(launch)) return;
    Step step{.kind = Step::Kind::kernel,
              .names = {launch.operation},
              .program = share(*launch.program),
              .dtype = launch.dtype,
              .device = launch.device(),
              .space = launch.space,
              .fold = launch.fold};
    for (const View* output : launch.outputs) {
      const bool updates = std::ranges::any_of(launch.inputs, [&](const Argument& x) {
        return x.view != nullptr && x.view->storage == output->storage;
      });
      step.writes.push_back(written(*output, updates));
    }
    for (const Argument& input : launch.inputs) {
      const std::optional<Scalar> number = as_number(input);
      step.reads.push_back(number ? Window{.number = *number} : window_on(*input.view));
    }
    script_.steps.push_back(std::move(step));
  }

  void record(const Primitive& primitive, Views reads, Views writes) override {
    if (fold_if_constant(primitive, reads, writes)) return;
    RandomStream stream = stream_of(primitive);
    stream.script = 0;  // Two recordings of one function must give equal steps.
    Step step{.kind = Step::Kind::primitive,
              .names = {name_of_primitive(primitive)},
              .primitive = with_stream(primitive, stream)};
    for (const View* output : writes)
      step.writes.push_back(written(*output, std::ranges::count(reads, output) > 0));
    for (const View* input : reads) step.reads.push_back(window_on(*input));
    script_.steps.push_back(std::move(step));
  }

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

  // An address between this frame and run()'s is that of a local variable of the function, which
  // would be gone in a replay. Mistaking other bytes for one costs only speed.
  void keep(std::span<const std::byte> object) override {
    const auto bottom = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
    const auto own = reinterpret_cast<std::uintptr_t>(object.data());
    for (std::size_t at = 0; at + sizeof own <= object.size(); at += sizeof own) {
      std::uintptr_t address = 0;
      std::memcpy(&address, &object[at], sizeof address);
      if (bottom < address && address < stack_top_ && address - own >= object.size()) {
        script_.is_replayable = false;
        throw Abandoned{};
      }
    }
  }

  void expect_parts(const View& whole) override {
    if (whole.numel > 0)
      add_symbol(*whole.storage,
                 {Buffer::Origin::computed, whole.shape, whole.dtype, whole.device});
  }

  void fence() override {
    if (!script_.steps.empty() && script_.steps.back().kind != Step::Kind::fence)
      script_.steps.push_back({Step::Kind::fence});
  }

 private:
  std::size_t add(Buffer buffer) {
    if (buffer.origin == Buffer::Origin::computed) buffer.slot = script_.buffers.size();
    script_.buffers.push_back(std::move(buffer));
    return script_.buffers.size() - 1;
  }

  void add_symbol(const Storage& storage, Buffer buffer) {
    const bool is_computed = buffer.origin == Buffer::Origin::computed;
    storage.symbol = std::make_shared<const Symbol>(Symbol{id, add(std::move(buffer))});
    if (is_computed) held_.emplace_back(storage.symbol, storage.symbol->buffer);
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

  std::size_t buffer_of(const Storage& storage) {
    if (storage.symbol != nullptr) {
      if (storage.symbol->script != id) throw_symbolic(compile_name, *storage.symbol);
      return storage.symbol->buffer;
    }
    if (const auto known = constants_.find(&storage); known != constants_.end())
      return known->second;
    count_as_live(compile_name, storage);
    captured_.push_back(Access::share(&storage));
    return constants_[&storage] = add({Buffer::Origin::constant, storage.shape, storage.dtype,
                                       storage.device, frozen(storage)});
  }

  Window window_on(const View& view) {
    const std::size_t buffer = buffer_of(*view.storage);
    const auto origin = origins_.find(buffer);
    const std::int64_t offset =
        (view.data - view.storage->data) / static_cast<std::int64_t>(element_size(view.dtype));
    return {buffer, offset - (origin != origins_.end() ? origin->second : 0), view.shape,
            view.strides};
  }

  // A constant that is about to be changed in part first becomes a copy of what it holds.
  Window written(const View& view, bool updates) {
    const Storage& storage = *view.storage;
    if (storage.symbol == nullptr) {
      const Tensor earlier =
          updates || view.numel < storage.numel ? snapshot_of(storage) : Tensor();
      add_symbol(storage, {Buffer::Origin::computed, storage.shape, storage.dtype, storage.device});
      if (earlier.defined()) copy_into(compile_name, Argument::of(earlier), storage);
    }
    return window_on(view);
  }

  void note_advances(const std::vector<Generator>& generators) {
    for (const Generator& each : generators) {
      const RandomStream next = GeneratorAccess::stream(compile_name, each);
      if (next.argument != std::ssize(script_.advances))
        fail<TapeError>(compile_name,
                        "the function must not assign to a Generator that is its argument");
      script_.advances.push_back(next.call);
    }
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
    std::erase_if(held_, [&](const auto& each) {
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
  Script script_;
  std::unordered_map<const Storage*, std::size_t> constants_;
  Tensors captured_;  // So that no other storage gets one of those addresses.
  std::unordered_map<std::size_t, std::int64_t> origins_;  // Of each argument within its stand-in.

  std::uintptr_t stack_top_ = 0;

  ScriptRunner runner_;
  std::size_t steps_run_ = 0;
  bool is_catching_up_ = false;
  std::vector<std::pair<std::weak_ptr<const Symbol>, std::size_t>> held_;
};

}  // namespace

Script record_script(const Replay& function, const Inputs& inputs) {
  return ScriptRecorder(inputs).run(function);
}

}  // namespace leangrad::detail
