// Gets the values or the exception of recorded steps, which as they are might pass a plan's limits.
#pragma once

#include <exception>
#include <vector>

#include "compiler/passes/optimise.hpp"
#include "compiler/run/script_runner.hpp"

namespace leangrad::detail {

bool may_be_from_check(const std::exception& error);

/// Throws what the recorded steps would throw first. It returns if it finds no such failure.
void throw_first_failure(const Script& recorded, const Inputs& inputs, const PlanLimits& limits);

/// What some windows hold after the recorded steps. It throws as those would.
std::vector<Tensor> run_recorded(const Script& recorded, const std::vector<Window>& results,
                                 const Inputs& inputs, const PlanLimits& limits);

}  // namespace leangrad::detail
