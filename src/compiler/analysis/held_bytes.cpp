#include "compiler/analysis/held_bytes.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "kernel/launch.hpp"

namespace leangrad::detail {
namespace {

std::size_t workspace_of_step(const Script& script, const Step& step) {
  // A launch asks of its addresses only which are equal.
  std::map<std::tuple<Buffer::Origin, std::size_t, std::size_t, std::int64_t>, std::byte> places;
  std::vector<View> views(step.operands());
  std::vector<const View*> pointers;
  std::vector<Argument> arguments;
  for (std::size_t i = 0; i < views.size(); ++i) {
    const Window& window = step.operand(i);
    pointers.push_back(window.is_number() ? nullptr : &views[i]);
    if (i < step.reads.size()) arguments.push_back({.view = pointers[i], .number = window.number});
    if (window.is_number()) continue;
    lay_out(script, window, views[i]);
    const Buffer& buffer = script.buffers[window.buffer];
    const std::size_t slot = buffer.scratch_offset == nowhere ? buffer.slot : nowhere;
    views[i].data = &places[{buffer.origin, slot, buffer.scratch_offset, window.offset}];
  }
  if (!step.is_launch()) {
    return device_backend(views.back().device)
        .workspace_bytes(step.primitive, Views(pointers).first(step.reads.size()));
  }
  return workspace_bytes_of({step.names[0], step.program.get(), step.dtype, step.space,
                             numel_of(step.space), arguments,
                             Views(pointers).last(step.writes.size()), step.fold});
}

}  // namespace

std::size_t own_bytes_of(const Script& script, const Step& step, Workspace workspace) {
  if (step.loop != nullptr) {
    if (workspace == Workspace::counted_in_tiles) workspace = Workspace::counted;
    return std::max(most_held_bytes(step.loop->body, workspace),
                    most_held_bytes(step.loop->rest, workspace));
  }
  if (workspace != Workspace::counted || step.operands() == 0 || step.kind == Step::Kind::opaque ||
      !step.accesses.empty())
    return step.opaque_bytes;
  return workspace_of_step(script, step);
}

std::vector<std::size_t> held_bytes(const Script& script, Workspace workspace) {
  std::vector<std::size_t> held;
  std::vector<std::size_t> in_slot(script.buffers.size());
  std::size_t live = script.scratch_bytes;
  for (const Step& step : script.steps) {
    for (const Window& write : step.writes) {
      const Buffer& buffer = script.buffers[write.buffer];
      if (buffer.is_computed() && buffer.scratch_offset == nowhere)
        live += buffer.bytes() - std::exchange(in_slot[buffer.slot], buffer.bytes());
    }
    held.push_back(live + own_bytes_of(script, step, workspace));
    for (const std::size_t buffer : step.frees)
      live -= std::exchange(in_slot[script.buffers[buffer].slot], 0);
  }
  return held;
}

std::size_t most_held_bytes(const Script& script, Workspace workspace) {
  return script.steps.empty() ? 0 : std::ranges::max(held_bytes(script, workspace));
}

std::size_t constant_bytes_from(const Script& script, std::size_t first) {
  std::size_t bytes = 0;
  for (const Buffer& buffer : std::span(script.buffers).subspan(first))
    bytes += buffer.constant.defined() ? buffer.bytes() : 0;
  for (const Step& step : script.steps) {
    if (step.loop != nullptr)
      bytes += constant_bytes_from(step.loop->body, 0) + constant_bytes_from(step.loop->rest, 0);
  }
  return bytes;
}

void lay_out(const Script& script, const Window& window, View& view) {
  const Buffer& buffer = script.buffers[window.buffer];
  view.numel = numel_of(window.shape);
  view.dtype = buffer.dtype;
  view.device = buffer.device;
  view.contiguous = is_contiguous(window.shape, window.strides);
  view.shape = window.shape;
  view.strides = window.strides;
}

}  // namespace leangrad::detail
