#include "compiler/script/deferred_constants.hpp"

#include <algorithm>
#include <utility>

#include "compiler/run/first_failure.hpp"
#include "kernel/launch.hpp"

namespace leangrad::detail {
namespace {

// Work on a few numbers would take more bytes as a step.
constexpr std::size_t always_folded_bytes = 1024;

}  // namespace

bool DeferredConstants::may_fold(Views writes) {
  std::size_t bytes = 0;
  for (const View* view : writes) bytes += view->storage->is_counted ? 0 : view->storage->bytes;
  if (bytes <= always_folded_bytes) return true;
  if (limits_.constant_bytes + bytes > foldable_bytes_) return false;
  limits_.constant_bytes += bytes;
  for (const View* view : writes) count_as_live("compile", *view->storage);
  return true;
}

void DeferredConstants::check_new_steps() {
  varies_.resize(script_.buffers.size());
  for (; steps_checked_ < script_.steps.size(); ++steps_checked_) {
    const Step& step = script_.steps[steps_checked_];
    if (!is_constant(step)) {
      for (const Window& write : step.writes) varies_[write.buffer] = true;
    } else if (step.has_effects() && (step.is_launch() || step.kind == Step::Kind::primitive)) {
      run_check(step);
    }
  }
}

void DeferredConstants::run_check(const Step& step) try {
  Script part = steps_for(script_, step.reads, steps_checked_);
  part.steps.push_back(step);
  const StepRecorder::Scope pause(nullptr);
  run_recorded(part, {}, {}, limits_);
} catch (...) {
  script_.steps.resize(steps_checked_, {Step::Kind::fence});
  throw;
}

bool DeferredConstants::is_deferred(const Symbol& symbol) const {
  return script_.buffers[symbol.buffer].is_computed() &&
         (symbol.buffer >= varies_.size() || !varies_[symbol.buffer]);
}

void DeferredConstants::fold(std::span<const Storage* const> constants) {
  if (constants.empty()) return;
  std::vector<Window> windows;
  for (const Storage* each : constants) {
    windows.push_back(whole_of(script_, each->symbol->buffer));
    limits_.constant_bytes += each->bytes;  // Each is there twice while it is copied.
  }
  const StepRecorder::Scope pause(nullptr);
  const Tensors values =
      run_recorded(steps_for(script_, windows, script_.steps.size()), windows, {}, limits_);
  for (std::size_t i = 0; i < values.size(); ++i) {
    count_as_live("compile", *constants[i]);
    constants[i]->symbol = nullptr;
    copy_into("compile", Argument::of(values[i]), *constants[i]);
  }
}

bool DeferredConstants::is_constant(const Step& step) const {
  const auto varies = [&](const Window& read) {
    return !read.is_number() && (varies_[read.buffer] ||
                                 script_.buffers[read.buffer].origin == Buffer::Origin::argument);
  };
  return stream_of(step.primitive).argument < 0 && std::ranges::none_of(step.reads, varies);
}

}  // namespace leangrad::detail
