#include "compiler/analysis/liveness.hpp"

#include <algorithm>

#include "compiler/analysis/held_bytes.hpp"

namespace leangrad::detail {
namespace {

void list_once(const Script& script, const std::vector<Window>& windows, BufferList& list) {
  for (const Window& each : windows) {
    if (!each.is_number() && script.buffers[each.buffer].is_computed()) list.push_back(each.buffer);
  }
  std::sort(list.begin(), list.end());
  list.erase(std::unique(list.begin(), list.end()), list.end());
}

// If so, the kernel must hold the write back, which costs a copy.
bool is_read_after(const Step& kernel, const Window& read, const Window& write) {
  const auto reads_it = [&](const Instruction& each) {
    return std::ranges::count(std::span(each.operands).first(each.function->arity), read.value) > 0;
  };
  if (kernel.writes.size() == 1) return false;
  const Graph& graph = kernel.code();
  const bool is_open = &graph == &kernel.graph;
  const Value written = is_open ? write.value : graph.outputs[&write - kernel.writes.data()];
  return std::ranges::any_of(std::span(graph.code).subspan(written + 1), reads_it);
}

}  // namespace

BufferPairs overwritable_pairs(const Script& script, const Step& step) {
  BufferPairs pairs;
  BufferPairs slower;
  // A kernel as it was recorded reads its operands again, to say where a check has failed.
  if (step.graph.code.empty() && !step.is_fused && step.has_effects()) return pairs;
  for (const Window& write : step.writes) {
    const Buffer& to = script.buffers[write.buffer];
    if (!step.is_launch() || to.bytes() < least_overwritten_bytes || !to.is_computed() ||
        to.dtype == packed_bits || step.is_total(write) || step.is_exact ||
        numel_of(write.shape) != numel_of(to.shape))
      continue;
    const auto lies_alike = [&](const Window& read) {
      return read.offset == write.offset && read.shape == write.shape &&
             read.strides == write.strides && !read.is_table;
    };
    for (const Window& read : step.reads) {
      if (read.is_number() || !lies_alike(read)) continue;
      const Buffer& from = script.buffers[read.buffer];
      const auto reads_elsewhere = [&](const Window& other) {
        return other.buffer == read.buffer && !lies_alike(other);
      };
      if (from.is_computed() && from.dtype == to.dtype && from.bytes() == to.bytes() &&
          std::ranges::none_of(step.reads, reads_elsewhere) &&
          std::ranges::count(step.writes, read.buffer, &Window::buffer) == 0)
        (is_read_after(step, read, write) ? slower : pairs).emplace_back(write.buffer, read.buffer);
    }
  }
  pairs.insert(pairs.end(), slower.begin(), slower.end());
  return pairs;
}

Footprint footprint_of(const Script& script, const Step& step) {
  Footprint made{.overwritable = overwritable_pairs(script, step),
                 .own_bytes = own_bytes_of(script, step, Workspace::ignored)};
  list_once(script, step.reads, made.reads);
  list_once(script, step.writes, made.writes);
  return made;
}

std::vector<Footprint> footprints_of(const Script& script) {
  std::vector<Footprint> made;
  made.reserve(script.steps.size() + 1);
  for (const Step& step : script.steps) made.push_back(footprint_of(script, step));
  list_once(script, script.results, made.emplace_back().reads);
  return made;
}

std::vector<std::size_t> bytes_of_buffers(const Script& script) {
  std::vector<std::size_t> bytes(script.buffers.size());
  std::ranges::transform(script.buffers, bytes.begin(), &Buffer::bytes);
  return bytes;
}

std::vector<std::size_t> last_uses(std::span<const Footprint> steps, std::size_t buffers) {
  std::vector<std::size_t> last(buffers);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for (const std::size_t buffer : steps[i].reads) last[buffer] = i;
    for (const std::size_t buffer : steps[i].writes) last[buffer] = i;
  }
  return last;
}

std::vector<std::size_t> live_bytes(std::span<const Footprint> steps,
                                    std::span<const std::size_t> bytes) {
  const std::vector<std::size_t> last = last_uses(steps, bytes.size());
  std::vector<char> is_live(bytes.size());
  std::size_t live = 0;
  const auto set_live = [&](std::size_t buffer, bool lives) {
    if (std::exchange(is_live[buffer], lives ? 1 : 0) != 0) live -= bytes[buffer];
    if (lives) live += bytes[buffer];
  };

  std::vector<std::size_t> held(steps.size());
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Footprint& step = steps[i];
    for (const auto& [write, read] : step.overwritable) {
      if (is_live[write] != 0 || is_live[read] == 0 || last[read] != i) continue;
      set_live(read, false);
      set_live(write, true);
    }
    for (const std::size_t buffer : step.writes) set_live(buffer, true);
    held[i] = live + step.own_bytes;
    for (const BufferList* list : {&step.reads, &step.writes}) {
      for (const std::size_t buffer : *list) {
        if (last[buffer] == i) set_live(buffer, false);
      }
    }
  }
  return held;
}

std::size_t peak_bytes(std::span<const Footprint> steps, std::span<const std::size_t> bytes) {
  return std::ranges::max(live_bytes(steps, bytes));
}

}  // namespace leangrad::detail
