#include <algorithm>

#include "compiler/passes/open_kernel.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/sequences.hpp"

namespace leangrad::detail {
namespace {

// For each buffer, whether a later step or the caller reads it.
using IsRead = std::vector<bool>;

bool is_dead(const Step& step, const IsRead& is_read) {
  const auto is_used = [&](const Window& write) -> bool { return is_read[write.buffer]; };
  return !step.has_effects() && std::ranges::none_of(step.writes, is_used);
}

void note_reads(const Step& step, IsRead& is_read) {
  for (const Window& read : step.reads) {
    if (!read.is_number()) is_read[read.buffer] = true;
  }
}

IsRead read_through(const Script& body, const std::vector<bool>& is_port_read) {
  IsRead is_read;
  for (const Buffer& buffer : body.buffers)
    is_read.push_back(buffer.is_argument() && is_port_read[buffer.slot]);
  return is_read;
}

// A port is read after the sequence, or else by a later index.
std::vector<bool> ports_read(const Step& sequence, const IsRead& is_read_later) {
  std::vector<bool> is_port_read;
  for (const Window& port : sequence.reads)
    is_port_read.push_back(!port.is_number() && is_read_later[port.buffer]);
  for (std::vector<bool> before; std::exchange(before, is_port_read) != is_port_read;) {
    for (const Script* body : {&sequence.loop->body, &sequence.loop->rest}) {
      IsRead is_read = read_through(*body, is_port_read);
      std::for_each(body->steps.rbegin(), body->steps.rend(), [&](const Step& step) {
        if (!is_dead(step, is_read)) note_reads(step, is_read);
      });
      for (std::size_t i = 0; i < is_read.size(); ++i) {
        if (is_read[i] && body->buffers[i].is_argument())
          is_port_read[body->buffers[i].slot] = true;
      }
    }
  }
  return is_port_read;
}

void keep_only(Script& script, IsRead is_read);

void trim_sequence(Step& step, const IsRead& is_read_later) {
  const std::vector<bool> is_port_read = ports_read(step, is_read_later);
  const std::vector<bool> is_written = written_ports(*step.loop);
  if (std::ranges::equal(is_written, is_port_read, std::less_equal())) return;
  edit_sequence(step, [&](ScriptLoop& loop) {
    keep_only(loop.body, read_through(loop.body, is_port_read));
    keep_only(loop.rest, read_through(loop.rest, is_port_read));
    std::erase_if(loop.checkpoints, [&](const auto& each) { return !is_port_read[each.state]; });
  });
}

void keep_only(Script& script, IsRead is_read) {
  const auto is_unread = [&](const Window& write) { return !is_read[write.buffer]; };
  auto kept = script.steps.end();
  for (auto step = script.steps.end(); step != script.steps.begin();) {
    if (is_dead(*--step, is_read)) continue;
    if (!step->graph.code.empty() && !step->is_exact) {
      std::erase_if(step->writes, is_unread);
      trim(*step);
    }
    if (is_sequence(*step)) trim_sequence(*step, is_read);
    note_reads(*step, is_read);
    if (--kept != step) *kept = std::move(*step);
  }
  script.steps.erase(script.steps.begin(), kept);
  for (std::size_t i = 0; i < is_read.size(); ++i) {
    if (!is_read[i] && script.buffers[i].origin == Buffer::Origin::constant)
      script.buffers[i].constant = {};
  }
}

}  // namespace

void remove_dead_code(Script& script) {
  // The body of a loop writes to its arguments.
  IsRead is_read;
  for (const Buffer& buffer : script.buffers) is_read.push_back(buffer.is_argument());
  for (const Window& result : script.results) is_read[result.buffer] = true;
  keep_only(script, std::move(is_read));
}

}  // namespace leangrad::detail
