#include "compiler/analysis/script_heap.hpp"

#include "core/memory/heap.hpp"

namespace leangrad::detail {
namespace {

std::size_t bytes_of_windows(const std::vector<Window>& windows) {
  std::size_t bytes = list_bytes(windows);
  for (const Window& each : windows)
    bytes += outside_bytes(each.shape) + outside_bytes(each.strides);
  return bytes;
}

std::size_t bytes_of_step(const Step& step) {
  const std::size_t own = list_bytes(step.names) + bytes_of_windows(step.reads) +
                          bytes_of_windows(step.writes) + list_bytes(step.frees) +
                          list_bytes(step.accesses) + list_bytes(step.position_strides) +
                          outside_bytes(step.space);
  if (step.loop == nullptr) return own;
  return own + shared_bytes<ScriptLoop> + list_bytes(step.loop->ports) +
         record_bytes_of(step.loop->body) + record_bytes_of(step.loop->rest);
}

}  // namespace

std::size_t record_bytes_of(const Script& script) {
  std::size_t bytes = list_bytes(script.buffers) + list_bytes(script.steps) +
                      bytes_of_windows(script.results) + list_bytes(script.advances) +
                      list_bytes(script.regions) + list_bytes(script.region_code.functions);
  for (const Buffer& buffer : script.buffers) bytes += outside_bytes(buffer.shape);
  for (const Step& step : script.steps) bytes += bytes_of_step(step);
  for (const StepRegion& region : script.regions)
    bytes += list_bytes(region.buffers) + list_bytes(region.row_bytes);
  return bytes;
}

void shrink_to_fit(Script& script) {
  script.buffers.shrink_to_fit();
  script.steps.shrink_to_fit();
  for (Step& step : script.steps) {
    step.reads.shrink_to_fit();
    step.writes.shrink_to_fit();
  }
}

}  // namespace leangrad::detail
