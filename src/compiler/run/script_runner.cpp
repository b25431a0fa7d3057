#include "compiler/run/script_runner.hpp"

#include <algorithm>

#include "compiler/analysis/held_bytes.hpp"
#include "compiler/run/deferred_waits.hpp"
#include "compiler/run/loop_runner.hpp"
#include "core/fail.hpp"
#include "core/layout.hpp"
#include "core/memory/heap.hpp"
#include "core/scope_exit.hpp"
#include "core/text.hpp"
#include "cpu/threads.hpp"
#include "kernel/evaluate.hpp"
#include "kernel/launch.hpp"
#include "kernel/run.hpp"

namespace leangrad::detail {
namespace {

[[noreturn]] void throw_check_has_failed(std::span<const Step> fused) {
  std::string names;
  for (const Step& step : fused) {
    for (const char* name : step.names) names += text_of(names.empty() ? "" : ", ", name);
  }
  fail<DomainError>("compile", "a check has failed in one of ", names,
                    "; more memory would be needed to say which, and where");
}

}  // namespace

ScriptRunner::ScriptRunner(const Script& script) : script_(script) {}
ScriptRunner::~ScriptRunner() = default;

void ScriptRunner::finish() noexcept {
  scratch_ = {};
  for (Tensor& slot : slots_) slot = {};
}

void ScriptRunner::run(const Inputs& inputs, std::span<Tensor> results) {
  const ScopeExit let_go([&] { finish(); });
  start(inputs);
  run_steps(0, script_.steps.size());
  if (inputs.waits != nullptr) inputs.waits->settle();
  std::ranges::transform(script_.results, results.begin(),
                         [&](const Window& each) { return tensor_in(each); });
}

void ScriptRunner::start(const Inputs& inputs) {
  inputs_ = inputs;
  if (script_.scratch_bytes > 0)
    scratch_ = allocate("compile", script_.scratch_bytes / sizeof(double), f64, cpu());
}

ScriptRunner::Operands ScriptRunner::operands_for(const Step& step) const {
  Operands made{
      std::make_unique<View[]>(step.reads.size() + step.writes.size()), {}, {}, {}, {}, {}};
  made.pointers.reserve(step.operands());
  made.arguments.reserve(step.reads.size());
  made.anchors.reserve(step.operands());
  for (const auto* windows : {&step.reads, &step.writes}) {
    for (const Window& window : *windows) {
      View& view = made.views[made.pointers.size()];
      made.pointers.push_back(&view);
      if (windows == &step.reads)
        made.arguments.push_back(
            {.view = window.is_number() ? nullptr : &view, .number = window.number});
      if (window.is_number()) continue;
      lay_out(script_, window, view);
      const Buffer& buffer = script_.buffers[window.buffer];
      const std::int64_t bytes = bytes_of_offset(window.offset, buffer.dtype);
      if (buffer.origin == Buffer::Origin::constant) {
        view.storage = base_of(buffer).storage;
        view.data = base_of(buffer).data + bytes;
      } else if (buffer.scratch_offset != nowhere) {
        made.anchors.push_back({&view, buffer.origin, nowhere,
                                bytes + static_cast<std::int64_t>(buffer.scratch_offset)});
      } else {
        made.anchors.push_back({&view, buffer.origin, buffer.slot, bytes});
        if (windows == &step.writes && buffer.is_computed()) made.filled.push_back(window.buffer);
      }
    }
  }
  return made;
}

const View& ScriptRunner::base_of(const Buffer& buffer) const {
  if (buffer.scratch_offset != nowhere) return *Access::view(scratch_);
  if (buffer.origin == Buffer::Origin::computed) return *Access::view(slots_[buffer.slot]);
  return *Access::view(buffer.is_argument() ? *inputs_.tensors[buffer.slot] : buffer.constant);
}

void ScriptRunner::point(const Anchor& anchor) const {
  const Tensor& whole = anchor.origin == Buffer::Origin::argument ? *inputs_.tensors[anchor.slot]
                        : anchor.slot == nowhere                  ? scratch_
                                                                  : slots_[anchor.slot];
  anchor.view->storage = Access::view(whole)->storage;
  anchor.view->data = Access::view(whole)->data + anchor.bytes;
}

Tensor& ScriptRunner::slot_of(const Buffer& buffer) {
  if (buffer.slot >= slots_.size()) slots_.resize(buffer.slot + 1);
  return slots_[buffer.slot];
}

Tensor ScriptRunner::tensor_in(const Window& window) const {
  const View& base = base_of(script_.buffers[window.buffer]);
  const bool is_base =
      window.offset == 0 && window.shape == base.shape && window.strides == base.strides;
  return is_base ? Access::share(&base)
                 : make_view(base, window.shape, window.strides, window.offset);
}

void ScriptRunner::adopt(const char* name, std::size_t buffer, Tensor elements) {
  const Buffer& wanted = script_.buffers[buffer];
  const View& view = view_of(name, elements);
  if (view.shape != wanted.shape || view.dtype != wanted.dtype) {
    fail<ShapeError>(
        name,
        "in a compiled function it must give the same shape and dtype in every call, but it gave ",
        wanted.dtype, " ", wanted.shape, " and then ", view.dtype, " ", view.shape);
  }
  require_same_device(name, wanted.device, view.device);
  slot_of(wanted) = is_overwritable(view) ? std::move(elements) : materialise(name, view);
  forget_contents(*Access::view(slot_of(wanted)));
}

void ScriptRunner::release(std::size_t buffer) { slot_of(script_.buffers[buffer]) = {}; }

void ScriptRunner::call_opaque(const Step& step) {
  if (inputs_.waits != nullptr) inputs_.waits->settle();
  std::vector<Tensor> given;
  given.reserve(step.reads.size());
  for (const Window& read : step.reads) given.push_back(tensor_in(read));
  std::vector<Tensor> found = call_untracked(step.names[0], step.opaque, given);
  if (found.size() != step.writes.size()) {
    fail<ShapeError>(step.names[0], "in a compiled function it must give ", step.writes.size(),
                     " tensors in every call, got ", found.size());
  }
  for (std::size_t i = 0; i < found.size(); ++i)
    adopt(step.names[0], step.writes[i].buffer, std::move(found[i]));
}

void ScriptRunner::call_primitive(const Step& step, Views reads, Views writes) const {
  if (DeferredWaits* waits = inputs_.waits) {
    if (waits->try_to_start(step.primitive, reads, writes)) return;
    const auto is_on_gpu = [](const View* each) { return each->device != cpu(); };
    if (step.is<primitive::Host>() && std::ranges::any_of(reads, is_on_gpu)) waits->settle();
    // Even without a check, that lets its kernels join a graph.
    if (!step.is<primitive::Host>() && !writes.empty()) waits->defer(writes[0]->device);
  }
  RandomStream stream = stream_of(step.primitive);
  if (stream.argument < 0 && step.position_strides.empty())
    return run_on_views(step.primitive, reads, writes);
  stream = inputs_.resolved(stream);
  for (std::size_t i = 0; i < step.position_strides.size(); ++i)
    stream.first += inputs_.tile_starts[i] * step.position_strides[i];
  run_on_views(with_stream(step.primitive, stream), reads, writes);
}

const StepRegion* ScriptRunner::region_from(std::size_t step) const {
  return std::to_address(std::ranges::lower_bound(script_.regions, step, {}, &StepRegion::begin));
}

std::size_t ScriptRunner::end_of_stretch(std::size_t begin) const {
  const StepRegion* region = region_from(begin);
  return region != std::to_address(script_.regions.end()) && region->begin == begin ? region->end
                                                                                    : begin + 1;
}

void ScriptRunner::run_steps(std::size_t begin, std::size_t end, std::int64_t times) {
  for (const StepRegion* region = region_from(begin); begin < end;) {
    if (region == std::to_address(script_.regions.end()) || begin < region->begin) {
      run_step(begin++);
    } else {
      run_region(*region, times);
      begin = region++->end;
    }
  }
}

bool ScriptRunner::call(const StepRegion& region, std::size_t task, std::int64_t times) {
  const RegionCode& code = script_.region_code;
  const std::size_t units = code.room_bytes / sizeof(RoomUnit);
  if (room_.empty()) room_.resize(units);
  return code.functions[&region - script_.regions.data()](
      room_[task * units].bytes.data(), &bases_[task * (1 + region.buffers.size())], times);
}

bool ScriptRunner::call_for_rows(const StepRegion& region) {
  const std::int64_t wanted = numel_of(script_.steps[region.begin].space) / least_elements_per_task;
  const std::int64_t tasks =
      std::min({wanted, region.rows, std::int64_t{usable_threads()}, max_tasks});
  const auto first_row = [&](std::int64_t task) { return region.rows * task / tasks; };
  room_.resize(std::max(room_.size(), tasks * script_.region_code.room_bytes / sizeof(RoomUnit)));
  for (std::int64_t task = 1; task < tasks; ++task) {
    for (std::size_t i = 0; i <= region.buffers.size(); ++i)
      bases_.push_back(bases_[i] + (i > 0 ? first_row(task) * region.row_bytes[i - 1] : 0));
  }
  std::atomic<bool> has_passed = true;
  parallel_for(tasks, [&](std::int64_t task) {
    if (!call(region, task, first_row(task + 1) - first_row(task))) has_passed = false;
  });
  return has_passed;
}

void ScriptRunner::run_region(const StepRegion& region, std::int64_t times) {
  const Step& last = script_.steps[region.end - 1];
  bases_.clear();
  bases_.push_back(scratch_.defined() ? Access::view(scratch_)->data : nullptr);
  for (const std::size_t each : region.buffers) {
    const Buffer& buffer = script_.buffers[each];
    if (buffer.is_computed()) provide(last.names[0], buffer);
    bases_.push_back(base_of(buffer).data);
  }
  if (!(region.rows > 0 ? call_for_rows(region) : call(region, 0, times)))
    throw_check_has_failed(
        std::span(script_.steps).subspan(region.begin, region.end - region.begin));
  for (const std::size_t buffer : last.frees) release(buffer);
}

void ScriptRunner::provide(const char* name, const Buffer& buffer) {
  Tensor& slot = slot_of(buffer);
  if (!slot.defined()) slot = allocate(name, buffer.shape, buffer.dtype, buffer.device);
}

void ScriptRunner::run_step(std::size_t index) {
  last_begun_ = index;
  const Step& step = script_.steps[index];
  if (step.kind == Step::Kind::opaque) {
    call_opaque(step);
  } else if (step.kind != Step::Kind::fence) {
    if (index >= operands_.size()) operands_.resize(script_.steps.size());
    Operands& operands = operands_[index];
    if (operands.views == nullptr) operands = operands_for(step);

    for (const std::size_t each : operands.filled) provide(step.names[0], script_.buffers[each]);
    for (const Anchor& anchor : operands.anchors) point(anchor);

    const Views reads = Views(operands.pointers).first(step.reads.size());
    const Views writes = Views(operands.pointers).subspan(step.reads.size());
    if (step.is_launch()) {
      Launch request{step.names[0],        step.program.get(), step.dtype, step.space,
                     numel_of(step.space), operands.arguments, writes,     step.fold};
      if (inputs_.waits != nullptr && inputs_.waits->defer(request.device()))
        request.checks = Checks::deferred;
      if (!step.is_fused && inputs_.tile_starts.empty())
        launch(request);
      else if (!try_launch(request))
        throw_check_has_failed({&step, 1});
    } else if (step.kind == Step::Kind::primitive) {
      call_primitive(step, reads, writes);
    } else {
      if (operands.loop == nullptr) operands.loop = make_loop_runner(*step.loop);
      operands.loop->run(reads, inputs_);
    }
  }
  for (const std::size_t buffer : step.frees) release(buffer);
}

void ScriptRunner::add_position(std::vector<std::int64_t>& position) const {
  position.push_back(static_cast<std::int64_t>(last_begun_));
  if (last_begun_ < operands_.size() && operands_[last_begun_].loop != nullptr)
    operands_[last_begun_].loop->add_position(position);
}

std::size_t ScriptRunner::record_bytes() const {
  std::size_t bytes =
      list_bytes(slots_) + list_bytes(operands_) + list_bytes(room_) + list_bytes(bases_);
  for (const Operands& each : operands_) {
    bytes += malloc_bytes(each.pointers.size() * sizeof(View)) + list_bytes(each.pointers) +
             list_bytes(each.arguments) + list_bytes(each.anchors) + list_bytes(each.filled) +
             (each.loop != nullptr ? each.loop->record_bytes() : 0);
    for (const View* view : each.pointers)
      bytes += outside_bytes(view->shape) + outside_bytes(view->strides);
  }
  return bytes;
}

std::unique_ptr<ScriptRunner> RunnerPool::take(const Script& script) {
  if (ScriptRunner* first = first_.exchange(nullptr)) return std::unique_ptr<ScriptRunner>(first);
  const std::lock_guard lock(mutex_);
  if (others_.empty()) return std::make_unique<ScriptRunner>(script);
  std::unique_ptr<ScriptRunner> runner = std::move(others_.back());
  others_.pop_back();
  return runner;
}

void RunnerPool::put_back(std::unique_ptr<ScriptRunner> runner) {
  runner.reset(first_.exchange(runner.release()));
  if (runner == nullptr) return;
  const std::lock_guard lock(mutex_);
  others_.push_back(std::move(runner));
}

std::size_t RunnerPool::record_bytes() {
  std::size_t bytes = 0;
  const auto count = [&](const ScriptRunner& runner) {
    bytes += malloc_bytes(sizeof runner) + runner.record_bytes();
  };
  std::unique_ptr<ScriptRunner> first(first_.exchange(nullptr));
  if (first != nullptr) count(*first);
  {
    const std::lock_guard lock(mutex_);
    for (const auto& runner : others_) count(*runner);
  }
  if (first != nullptr) put_back(std::move(first));
  return bytes;
}

}  // namespace leangrad::detail
