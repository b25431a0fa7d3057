#include "compiler/passes/sequences.hpp"

#include <algorithm>

#include "compiler/analysis/liveness.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/tiles/tiling.hpp"

namespace leangrad::detail {
namespace {

void mark_ports(const ScriptLoop& loop, std::vector<Window> Step::*windows,
                std::vector<bool>& marks) {
  for (const Script* script : {&loop.body, &loop.rest}) {
    for (const Step& step : script->steps) {
      for (const Window& each : step.*windows) {
        if (!each.is_number() && script->buffers[each.buffer].is_argument())
          marks[script->buffers[each.buffer].slot] = true;
      }
    }
  }
}

void list_ports(Step& step) {
  const std::vector<bool> is_written = written_ports(*step.loop);
  std::vector<bool> is_used = is_written;
  mark_ports(*step.loop, &Step::reads, is_used);
  step.writes.clear();
  for (std::size_t port = 0; port < is_used.size(); ++port) {
    if (is_written[port]) step.writes.push_back(step.reads[port]);
    if (is_used[port]) continue;
    step.reads[port] = {};
    step.loop->ports[port].stride = 0;
  }
}

// The steps that give the same for every index.
std::vector<bool> invariant_steps(const ScriptLoop& loop, const Script& body) {
  const std::vector<bool> is_written = written_ports(loop);
  const std::vector<Uses> uses = uses_of(body);
  std::vector<bool> varies;
  for (const Buffer& buffer : body.buffers) {
    varies.push_back(buffer.is_argument() &&
                     (is_written[buffer.slot] || loop.ports[buffer.slot].stride != 0));
  }
  const auto is_varying = [&](const Window& each) {
    return !each.is_number() && varies[each.buffer];
  };
  std::vector<bool> is_invariant(body.steps.size(), true);
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (std::size_t i = 0; i < body.steps.size(); ++i) {
      const Step& step = body.steps[i];
      const bool is_work = step.kind != Step::Kind::fence && !draws_from_argument(step);
      if (!is_invariant[i] || (is_work && std::ranges::none_of(step.reads, is_varying) &&
                               std::ranges::none_of(step.writes, is_varying)))
        continue;
      is_invariant[i] = false;
      has_changed = true;
      for (const Window& write : step.writes) varies[write.buffer] = true;
      for (const Window& read : step.reads) {
        if (!read.is_number() && !uses[read.buffer].is_settled_before(i))
          varies[read.buffer] = true;
      }
    }
  }
  return is_invariant;
}

// What a step of the body has written becomes a port, of a buffer of the outer script.
Window moved_out(Window window, Script& body, Step& sequence, Script& outer) {
  if (window.is_number()) return window;
  Buffer& buffer = body.buffers[window.buffer];
  if (buffer.is_computed()) {
    buffer.origin = Buffer::Origin::argument;
    buffer.slot = sequence.reads.size();
    sequence.reads.push_back(add_buffer(outer, buffer.shape, buffer.dtype, buffer.device));
    sequence.loop->ports.push_back({0});
  }
  window.buffer = sequence.reads[buffer.slot].buffer;
  window.offset += sequence.reads[buffer.slot].offset;
  return window;
}

}  // namespace

void edit_sequence(Step& step, const std::function<void(ScriptLoop&)>& edit) {
  step.loop = std::make_shared<ScriptLoop>(*step.loop);
  forget_assignment(step.loop->body);
  forget_assignment(step.loop->rest);
  edit(*step.loop);
  close_sequence(step);
}

void close_sequence(Step& step) {
  for (Script* script : {&step.loop->body, &step.loop->rest}) {
    // In one block, a small body's buffers need no allocation, and so part no region.
    const bool is_small = peak_bytes(footprints_of(*script), bytes_of_buffers(*script)) <=
                          TileSize().least_tiled_bytes();
    assign_buffers(*script, is_small ? ScratchUse::all : ScratchUse::small);
  }
  list_ports(step);
}

void forget_assignment(Script& script) {
  for (Buffer& buffer : script.buffers) buffer.scratch_offset = nowhere;
  for (Step& step : script.steps) step.frees.clear();
}

std::vector<bool> written_ports(const ScriptLoop& loop) {
  std::vector<bool> is_written(loop.ports.size());
  mark_ports(loop, &Step::writes, is_written);
  for (const auto& each : loop.checkpoints) is_written[each.state] = is_written[each.rows] = true;
  return is_written;
}

void hoist_out_of_sequences(Script& script) {
  if (std::ranges::none_of(script.steps, is_sequence)) return;
  std::vector<Step> steps;
  for (Step& step : script.steps) {
    const auto hoist_from = [&](Script& body) {
      hoist_out_of_sequences(body);
      const std::vector<bool> is_invariant = invariant_steps(*step.loop, body);
      std::vector<Step> all = std::exchange(body.steps, {});
      for (std::size_t i = 0; i < all.size(); ++i) {
        for (std::size_t k = 0; is_invariant[i] && k < all[i].operands(); ++k)
          all[i].operand(k) = moved_out(all[i].operand(k), body, step, script);
        (is_invariant[i] ? steps : body.steps).push_back(std::move(all[i]));
      }
    };
    if (is_sequence(step) && !step.is_verbatim) {
      edit_sequence(step, [&](ScriptLoop& loop) {
        hoist_from(loop.body);
        hoist_from(loop.rest);
      });
    }
    steps.push_back(std::move(step));
  }
  script.steps = std::move(steps);
}

}  // namespace leangrad::detail
