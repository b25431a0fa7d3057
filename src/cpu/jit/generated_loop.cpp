#include "cpu/jit/generated_loop.hpp"

#include <new>

#include "cpu/jit/functions.hpp"

namespace leangrad::detail {

GeneratedLoop::GeneratedLoop(const MachineBody& body, DType dtype)
    : code_(assemble_loop(body, dtype)) {}

const GeneratedLoop* loop_of(const Program& program, std::size_t run, const LoopForm& form) try {
  const std::uint64_t variant = (run << 8U | form.untaken) * 4 + (form.dtype == f64 ? 2 : 0) +
                                (form.has_ordinary_factors ? 1 : 0);
  const Program::Key key{form.uniform.to_ullong() << StepRun::most_reads | form.bytes.to_ullong(),
                         variant << StepRun::most_steps | form.summed.to_ullong()};
  return &program.derived<GeneratedLoop>(key, [&] {
    const Runs& runs = runs_of(program);
    return GeneratedLoop(loop_body(runs.code, runs.runs[run], form), form.dtype);
  });
} catch (const std::bad_alloc&) {
  return nullptr;
}

}  // namespace leangrad::detail
