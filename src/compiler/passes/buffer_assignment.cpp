#include <algorithm>
#include <map>
#include <utility>

#include "compiler/analysis/liveness.hpp"
#include "compiler/passes/passes.hpp"

namespace leangrad::detail {
namespace {

// Up to this size, allocating a buffer would cost more than filling it.
constexpr std::size_t most_scratch_bytes = 1152;
constexpr std::size_t cache_line = 64;

// The elements of a result or of an opaque call's operand may outlive the replay.
std::vector<bool> escaping(const Script& script) {
  std::vector<bool> escapes(script.buffers.size());
  const auto mark = [&](const std::vector<Window>& windows) {
    for (const Window& window : windows) escapes[window.buffer] = true;
  };
  mark(script.results);
  for (const Step& step : script.steps) {
    if (step.kind != Step::Kind::opaque) continue;
    mark(step.reads);
    mark(step.writes);
  }
  return escapes;
}

// Hands out offsets, and takes them back for later buffers.
class FreeLists {
 public:
  std::size_t take(std::size_t size) {
    std::vector<std::size_t>& free = free_[size];
    if (free.empty()) return std::exchange(end, end + size);
    const std::size_t offset = free.back();
    free.pop_back();
    return offset;
  }
  void give_back(std::size_t size, std::size_t offset) { free_[size].push_back(offset); }

  std::size_t end = 0;

 private:
  std::map<std::size_t, std::vector<std::size_t>> free_;
};

}  // namespace

void assign_buffers(Script& script, ScratchUse use) {
  const std::vector<Uses> uses = uses_of(script);
  const std::vector<bool> escapes = escaping(script);
  std::vector<std::vector<std::size_t>> dying(script.steps.size());
  std::vector<bool> is_placed(uses.size());
  FreeLists slots;
  FreeLists scratch;
  // The padding also keeps arrays of one size from falling on the same cache sets.
  const std::size_t alignment = use == ScratchUse::all ? cache_line : sizeof(double);
  const auto padded = [&](const Buffer& buffer) {
    return (buffer.bytes() / alignment + 1) * alignment;
  };
  const auto place = [&](std::size_t index) {
    Buffer& buffer = script.buffers[index];
    const bool is_packed = use == ScratchUse::all || buffer.bytes() <= most_scratch_bytes;
    if (buffer.device == cpu() && is_packed && !escapes[index]) {
      buffer.scratch_offset = scratch.take(padded(buffer));
    } else {
      buffer.slot = slots.take(1);
    }
  };

  for (std::size_t i = 0; i < script.steps.size(); ++i) {
    const auto note_birth = [&](std::size_t buffer) {
      is_placed[buffer] = true;
      const std::size_t last = std::max(uses[buffer].last_read, uses[buffer].last_write);
      if (last != nowhere) dying[last].push_back(buffer);
    };
    for (const auto& [write, read] : overwritable_pairs(script, script.steps[i])) {
      if (is_placed[write] || escapes[read] || std::erase(dying[i], read) == 0) continue;
      script.buffers[write].slot = script.buffers[read].slot;
      script.buffers[write].scratch_offset = script.buffers[read].scratch_offset;
      note_birth(write);
    }
    for (const Window& write : script.steps[i].writes) {
      if (is_placed[write.buffer] || !script.buffers[write.buffer].is_computed()) continue;
      place(write.buffer);
      note_birth(write.buffer);
    }
    for (const std::size_t index : dying[i]) {
      const Buffer& buffer = script.buffers[index];
      if (buffer.scratch_offset != nowhere) {
        scratch.give_back(padded(buffer), buffer.scratch_offset);
      } else {
        slots.give_back(1, buffer.slot);
        script.steps[i].frees.push_back(index);
      }
    }
  }
  script.scratch_bytes = scratch.end;
}

}  // namespace leangrad::detail
