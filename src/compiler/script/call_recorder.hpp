#pragma once

#include "compiler/run/script_runner.hpp"
#include "leangrad/compiler/frame.hpp"

namespace leangrad::detail {

/// Runs a function on stand-ins for its inputs, and returns its work. None of that is done, unless
/// an opaque function needs its inputs to show what it gives.
Script record_script(const Replay& function, const Inputs& inputs);

}  // namespace leangrad::detail
