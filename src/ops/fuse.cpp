#include "leangrad/ops/fuse.hpp"

#include <memory>
#include <mutex>
#include <unordered_map>

#include "autodiff/pointwise.hpp"
#include "core/small_vector.hpp"

namespace leangrad::detail {
namespace {

// Programs by their traces. When it is full it starts afresh; tapes keep the ones that they use.
class ProgramCache {
 public:
  std::shared_ptr<const Program> find_or_make(Graph traced) {
    const std::lock_guard lock(mutex_);
    if (const auto known = programs_.find(traced); known != programs_.end()) return known->second;
    if (programs_.size() == capacity) programs_.clear();
    auto program = std::make_shared<const Program>("fuse", traced);
    return programs_[std::move(traced)] = std::move(program);
  }

 private:
  static constexpr std::size_t capacity = 512;
  std::mutex mutex_;
  std::unordered_map<Graph, std::shared_ptr<const Program>, GraphHash> programs_;
};

Graph trace_of(const FusedCall& call, std::size_t inputs, std::size_t outputs) {
  Trace trace(inputs);
  SmallVector<Expr> results(outputs);
  call.trace(call.function, trace.inputs(), span_of(results));
  return trace.finish(span_of(results));
}

}  // namespace

void call_fused(const FusedCall& call, std::span<const Operand> operands,
                std::span<Tensor> outputs) {
  static auto* const cache = new ProgramCache;
  SmallVector<Argument> arguments;
  for (const Operand& operand : operands) arguments.push_back(argument_of(call.name, operand));
  const auto program = cache->find_or_make(trace_of(call, operands.size(), outputs.size()));
  const Shape rank_zero;
  pointwise({.program = *program,
             .arguments = span_of(arguments),
             .operation = call.name,
             .summed_shape = call.summed ? &rank_zero : nullptr,
             .exact_integers = true},
            outputs);
}

}  // namespace leangrad::detail
