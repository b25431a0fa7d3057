#include "leangrad/ops/fuse.hpp"

#include <memory>
#include <utility>

#include "autodiff/rules/pointwise.hpp"
#include "core/once.hpp"
#include "core/small_vector.hpp"
#include "kernel/program_cache.hpp"
#include "leangrad/core/error.hpp"
#include "ops/pointwise/exact_integers.hpp"

namespace leangrad::detail {
namespace {

Graph trace_of(const FusedCall& call, std::size_t inputs, std::size_t outputs) {
  Trace trace(inputs);
  SmallVector<Expr> results(outputs);
  call.trace(call.function, trace.inputs(), span_of(results));
  return trace.finish(span_of(results));
}

}  // namespace

void call_fused(const FusedCall& call, std::span<const Operand> operands,
                std::span<Tensor> outputs) try {
  auto& cache = once([] { return ProgramCache(512); });
  SmallVector<Argument> arguments;
  for (const Operand& operand : operands) arguments.push_back(argument_of(call.name, operand));
  Graph graph = trace_of(call, operands.size(), outputs.size());
  require_exact_integers(graph, span_of(arguments));
  const auto program = cache.find_or_make(std::move(graph), [](const Graph& traced) {
    return std::make_shared<const Program>("fuse", traced, Program::Author::caller);
  });
  const Shape rank_zero;
  pointwise({.program = *program,
             .arguments = span_of(arguments),
             .operation = call.name,
             .summed_shape = call.summed ? &rank_zero : nullptr,
             .exact_integers = true},
            outputs);
} catch (const std::bad_alloc&) {
  throw_out_of_memory(call.name);
}

}  // namespace leangrad::detail
