#include "compiler/script/deferred_constants.hpp"

#include <algorithm>
#include <array>

#include "compiler/analysis/work.hpp"
#include "compiler/run/first_failure.hpp"
#include "kernel/launch.hpp"

namespace leangrad::detail {
namespace {

// Work on a few numbers would take more bytes as a step, so it is folded without being counted.
std::size_t uncounted_bytes(std::size_t foldable_bytes) {
  return std::clamp<std::size_t>(foldable_bytes / 8, 64, 1024);
}

// A pattern takes about eight cheap instructions at most, and an eighth of its own bytes.
constexpr double most_work_for_each = 0.4;
constexpr std::size_t least_expansion = 8;

bool covers_its_storage(const View* view) { return view->numel >= view->storage->numel; }

bool is_among(Views views, const View* view) {
  return std::ranges::count(views, view->storage, &View::storage) > 0;
}

}  // namespace

bool DeferredConstants::may_fold(Views writes) {
  if (!limits_.has_budget()) return true;
  std::size_t bytes = 0;
  for (const View* view : writes) bytes += view->storage->is_counted ? 0 : view->storage->bytes;
  if (bytes <= uncounted_bytes(foldable_bytes_)) return true;
  if (limits_.constant_bytes + bytes > foldable_bytes_) return false;
  limits_.constant_bytes += bytes;
  for (const View* view : writes) count_as_live("compile", *view->storage);
  return true;
}

std::optional<DeferredConstants::Pattern> DeferredConstants::prepare(const Launch& launch) {
  const bool is_varying =
      std::ranges::any_of(launch.inputs, [&](const Argument& x) { return varies(x.view); });
  const auto fold_if_partial = [&](const View* view) {
    if (pattern_in(view) != nullptr && !covers_its_storage(view) &&
        !(is_varying && is_among(launch.outputs, view)))
      fold_if_room(*view);
  };
  std::ranges::for_each(launch.inputs, fold_if_partial, &Argument::view);
  std::ranges::for_each(launch.outputs, fold_if_partial);
  return pattern_from(launch);
}

void DeferredConstants::conclude(const Launch& launch, const std::optional<Pattern>& made) {
  const bool reads_pattern = std::ranges::any_of(
      launch.inputs, [&](const Argument& x) { return pattern_in(x.view) != nullptr; });
  check_new_steps();
  for (const View* output : launch.outputs) {
    const Symbol* symbol = output->storage->symbol.get();
    if (symbol == nullptr || symbol->script != id_) continue;
    if (made) {
      patterns_[symbol->buffer] = *made;
      continue;
    }
    patterns_.erase(symbol->buffer);
    if (reads_pattern && is_deferred(*symbol) && covers_its_storage(output)) fold_if_room(*output);
  }
}

void DeferredConstants::prepare(Views reads, Views writes) {
  const bool is_varying = std::ranges::any_of(reads, [&](const View* x) { return varies(x); });
  for (const Views list : {reads, writes}) {
    for (const View* view : list) {
      if (pattern_in(view) != nullptr && !(is_varying && is_among(writes, view)))
        fold_if_room(*view);
    }
  }
}

void DeferredConstants::check_new_steps() {
  varies_.resize(script_.buffers.size());
  for (; steps_checked_ < script_.steps.size(); ++steps_checked_) {
    const Step& step = script_.steps[steps_checked_];
    if (!is_constant(step)) {
      for (const Window& write : step.writes) varies_[write.buffer] = true;
    } else if (step.has_effects() && step.kind != Step::Kind::opaque &&
               step.kind != Step::Kind::fence) {
      run_check(step);
    }
  }
}

void DeferredConstants::run_check(const Step& step) try {
  Script part = steps_for(script_, step.reads, steps_checked_);
  part.steps.push_back(step);
  const StepRecorder::Scope pause(nullptr);
  run_recorded(part, {}, {}, limits_);
} catch (const OutOfMemory&) {
  // A script with arguments becomes a plan, whose refusal names what the whole function needs.
  if (std::ranges::count(script_.buffers, Buffer::Origin::argument, &Buffer::origin) == 0) throw;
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
  const std::vector<Tensor> values =
      run_recorded(steps_for(script_, windows, script_.steps.size()), windows, {}, limits_);
  for (std::size_t i = 0; i < values.size(); ++i) {
    count_as_live("compile", *constants[i]);
    constants[i]->symbol = nullptr;
    copy_into("compile", Argument::of(values[i]), *constants[i]);
  }
}

const DeferredConstants::Pattern* DeferredConstants::pattern_in(const View* view) const {
  if (view == nullptr || view->storage->symbol == nullptr || varies(view)) return nullptr;
  const auto known = patterns_.find(view->storage->symbol->buffer);
  return known != patterns_.end() ? &known->second : nullptr;
}

bool DeferredConstants::varies(const View* view) const {
  const Symbol* symbol = view != nullptr ? view->storage->symbol.get() : nullptr;
  return symbol != nullptr && (symbol->script != id_ || !is_deferred(*symbol));
}

std::optional<DeferredConstants::Pattern> DeferredConstants::pattern_from(
    const Launch& launch) const {
  if (launch.outputs.size() != 1) return std::nullopt;
  const View& output = *launch.outputs[0];
  const Storage& storage = *output.storage;
  if (!limits_.tile_size().is_large(bytes_for(storage.numel, f64)) || storage.is_counted ||
      varies(&output) || output.numel != launch.numel || !covers_its_storage(&output))
    return std::nullopt;

  Pattern made{work_for_each(launch.program->graph())};
  for (const Argument& input : launch.inputs) {
    if (const Pattern* source = pattern_in(input.view)) {
      made.work_for_each += source->work_for_each;
      made.source_bytes += source->source_bytes;
    } else if (input.view != nullptr) {
      if (input.view->storage->symbol != nullptr) return std::nullopt;
      made.source_bytes += input.view->storage->bytes;
    }
  }
  if (made.work_for_each > most_work_for_each ||
      made.source_bytes > storage.bytes / least_expansion)
    return std::nullopt;
  return made;
}

void DeferredConstants::fold_if_room(const View& constant) {
  if (limits_.constant_bytes + 2 * constant.storage->bytes <= foldable_bytes_)
    fold(std::array<const Storage*, 1>{constant.storage});
}

bool DeferredConstants::is_constant(const Step& step) const {
  const auto varies = [&](const Window& read) {
    return !read.is_number() &&
           (varies_[read.buffer] || script_.buffers[read.buffer].is_argument());
  };
  return !draws_from_argument(step) && std::ranges::none_of(step.reads, varies);
}

}  // namespace leangrad::detail
