#include "compiler/script/sequence_recorder.hpp"

#include <algorithm>

#include "autodiff/rules/views.hpp"
#include "compiler/script/script_recorder.hpp"
#include "core/fail.hpp"
#include "kernel/launch.hpp"
#include "random/generator_access.hpp"

namespace leangrad::detail {
namespace {

constexpr const char* sequence_name = "scan_over";

bool has_symbol(const View* view) { return view != nullptr && view->storage->symbol != nullptr; }

// It takes all work on stand-ins, its own or not, so that two recordings can be compared. A pass
// moves out what is the same for every index.
class BodyRecorder final : public ScriptRecorder {
 public:
  explicit BodyRecorder(const void* stack_top)
      : ScriptRecorder(sequence_name, new_script_id(), stack_top) {}

  RecordedBody run(std::span<const Tensor> examples, std::span<const Generator> generators,
                   const BodyFunction& function, std::size_t states) && {
    const Scope scope(this);
    Tensors arguments;
    for (const Tensor& each : examples) {
      const std::size_t position = arguments.size();
      arguments.push_back(!each.defined()     ? each
                          : position < states ? state_like(each, position)
                                              : stand_in(*Access::view(each), position));
    }
    std::vector<Generator> own;
    for (const Generator& each : generators)
      own.push_back(GeneratorAccess::stand_in(each, static_cast<int>(own.size())));

    first_captured_ = arguments.size();
    for (const Tensor& result : function(std::move(arguments), own))
      script_.results.push_back(window_on(view_of(sequence_name, result)));
    if (has_refused) abandon();
    for (const Generator& each : own)
      script_.advances.push_back(
          GeneratorAccess::advance_of(sequence_name, each, script_.advances.size()));
    return {take_script(), std::move(captured_)};
  }

  using ScriptRecorder::record;

  void record(const Launch& launch) override {
    reads_symbol_ = std::ranges::any_of(launch.inputs, has_symbol, &Argument::view);
    ScriptRecorder::record(launch);
    reads_symbol_ = false;
  }

  void record(const Primitive& primitive, Views reads, Views writes) override {
    reads_symbol_ = std::ranges::any_of(reads, has_symbol);
    ScriptRecorder::record(primitive, reads, writes);
    reads_symbol_ = false;
  }

  // Only elements could show what such a call gives.
  Tensors record(const char* /*name*/, const Tensors& /*inputs*/, Opaque /*opaque*/) override {
    abandon();
  }

  // A constant that the outer script deferred would be another one in each recording.
  bool defers(Views writes) override {
    const auto is_large = [size = tile_size()](const View* view) {
      return size.is_large(bytes_for(view->numel, f64));
    };
    return reads_symbol_ || std::ranges::any_of(writes, is_large) || outer->defers(writes);
  }

 private:
  Tensor state_like(const Tensor& example, std::size_t position) {
    Tensor state = allocate(sequence_name, example.shape(), example.dtype(), example.device());
    if (state.numel() > 0) {
      add_symbol(
          *Access::view(state)->storage,
          {Buffer::Origin::argument, state.shape(), state.dtype(), state.device(), {}, position});
    }
    return state;
  }

  Buffer captured(const Storage& storage) override {
    captured_.push_back(kept_for_later(storage, 0));
    return {Buffer::Origin::argument,
            storage.shape,
            storage.dtype,
            storage.device,
            {},
            first_captured_ + captured_.size() - 1};
  }

  [[noreturn]] void abandon() override {
    has_refused = true;
    fail<TapeError>(sequence_name, "its step cannot be recorded once for all rows");
  }

  Tensors captured_;
  std::size_t first_captured_ = 0;
  bool reads_symbol_ = false;
};

Window all_of_port(Script& body, std::size_t port, const Tensor& row) {
  const Buffer like{Buffer::Origin::argument, row.shape(), row.dtype(), row.device()};
  return {argument_for(body, port, like), 0, row.shape(), row.strides()};
}

void append_copy(Script& body, const Window& from, const Window& to) {
  Step& step = body.steps.emplace_back(copy_step(body, {sequence_name}, from, to));
  step.kind = Step::Kind::kernel;
}

}  // namespace

RecordedBody record_body(std::span<const Tensor> examples, std::span<const Generator> generators,
                         const BodyFunction& function, std::size_t states) {
  return BodyRecorder(__builtin_frame_address(0)).run(examples, generators, function, states);
}

bool is_same_body(const RecordedBody& a, const RecordedBody& b) {
  return is_same_work(a.script, b.script) && a.script.advances == b.script.advances &&
         std::ranges::equal(a.captured, b.captured, is_same_constant);
}

std::size_t SequenceBuilder::add_rows(const Tensor& x) {
  return add(select_at(x, 0, 0), x.strides()[0]);
}

std::size_t SequenceBuilder::add_state(const Tensor& initial) {
  const Tensor state = unwritten(initial.shape(), initial.dtype(), initial.device());
  copy_into(sequence_name, Argument::of(initial), *Access::view(state));
  return add(state, 0);
}

Tensor SequenceBuilder::unwritten(const Shape& shape, DType dtype, Device device) {
  Tensor fresh = allocate(sequence_name, shape, dtype, device);
  StepRecorder::current()->expect_parts(*Access::view(fresh));
  return fresh;
}

Script SequenceBuilder::bound(RecordedBody body, std::vector<std::size_t> arguments,
                              std::span<const std::size_t> results) {
  for (const Tensor& each : body.captured) arguments.push_back(add_fixed(each));
  Script& script = body.script;
  for (Buffer& buffer : script.buffers) {
    if (!buffer.is_computed()) buffer.slot = arguments[buffer.slot];
  }

  // A result may lie in a state that another is about to replace, as when two change places.
  std::vector<std::pair<Window, Window>> copies;
  for (std::size_t i = 0; Window from : std::exchange(script.results, {})) {
    const Tensor& row = ports_[results[i]];
    const Window to = all_of_port(script, results[i++], row);
    if (row.numel() == 0 || from.has_elements_of(to)) continue;
    const Buffer source = script.buffers[from.buffer];
    if (!source.is_computed() && std::ranges::count(results.first(i), source.slot) > 0) {
      const Window aside = add_buffer(script, from.shape, source.dtype, source.device);
      append_copy(script, std::exchange(from, aside), aside);
    }
    copies.emplace_back(from, to);
  }
  for (const auto& [from, to] : copies) append_copy(script, from, to);
  return std::move(script);
}

void SequenceBuilder::record() && { ScriptRecorder::current()->record(std::move(loop), ports_); }

std::size_t SequenceBuilder::add(Tensor first, std::int64_t stride) {
  loop.ports.push_back({stride});
  ports_.push_back(std::move(first));
  return ports_.size() - 1;
}

}  // namespace leangrad::detail
