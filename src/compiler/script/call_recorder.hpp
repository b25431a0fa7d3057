#pragma once

#include "compiler/passes/optimise.hpp"
#include "compiler/run/script_runner.hpp"
#include "leangrad/compiler/frame.hpp"

namespace leangrad::detail {

/// Runs a function on stand-ins for its inputs, and returns its work. None of that is done, unless
/// an opaque function needs its inputs to show what it gives. Constant work that would take over
/// `foldable_bytes` is deferred, and each sequence saves about that many bytes of states.
Script record_script(const Replay& function, const Inputs& inputs, const PlanLimits& limits,
                     std::size_t foldable_bytes);

}  // namespace leangrad::detail
