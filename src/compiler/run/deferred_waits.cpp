#include "compiler/run/deferred_waits.hpp"

#include <array>
#include <utility>

#include "core/fail.hpp"
#include "core/memory/storage.hpp"
#include "kernel/ir/tracer.hpp"
#include "kernel/launch.hpp"

namespace leangrad::detail {
namespace {

void start_range_check(const char* name, const View& integers, std::int64_t end) {
  const Program& is_in_range = static_program("range", 2, [](std::span<const Expr> in) {
    Trace::current().require(in[0] >= 0 && in[0] < in[1], "it must be in range", in[0]);
    return std::vector<Expr>();
  });
  const Tensor distinct = distinct_view(integers);
  const std::array inputs = {Argument::of(distinct), Argument::of(end)};
  try_launch({name,
              &is_in_range,
              i64,
              distinct.shape(),
              distinct.numel(),
              inputs,
              {},
              Fold::sum,
              Checks::deferred});
}

}  // namespace

bool DeferredWaits::try_to_start(const Primitive& primitive, Views reads, Views writes) {
  if (const auto* transfer = std::get_if<primitive::Transfer>(&primitive)) {
    const View &from = *reads[0], &to = *writes[0];
    if (to.device != cpu() || to.numel == 0 || !defer(from.device)) return false;
    device_memory(transfer->name, from.device).start_download(transfer->name, from, to);
    if (!transfer->is_last_use) settle();
    return true;
  }
  const auto* host = std::get_if<primitive::Host>(&primitive);
  if (host == nullptr || host->passes_below == 0 || !defer(reads[0]->device)) return false;
  start_range_check(host->name, *reads[0], host->passes_below);
  return true;
}

void DeferredWaits::start(Device device) {
  device_memory("compile", device).start_deferring("compile");
  pending_ = device;
}

void DeferredWaits::finish() {
  if (!device_memory("compile", std::exchange(pending_, cpu())).finish_deferred("compile"))
    fail<DomainError>("compile", "a check has failed; more memory would be needed to say which");
}

void DeferredWaits::abandon() noexcept try {
  device_memory("compile", pending_).finish_deferred("compile");
} catch (const std::exception&) {
  return;  // The call has failed already, and the next will find this fault too.
}

void mark_last_transfers(Script& script) {
  std::vector<bool> is_used_later(script.buffers.size());
  for (std::size_t i = script.steps.size(); i-- > 0;) {
    Step& step = script.steps[i];
    if (step.is<primitive::Transfer>())
      step.primitive = primitive::Transfer{.is_last_use = !is_used_later[step.writes[0].buffer]};
    for (std::size_t k = 0; k < step.operands(); ++k) {
      if (!step.operand(k).is_number()) is_used_later[step.operand(k).buffer] = true;
    }
  }
}

}  // namespace leangrad::detail
