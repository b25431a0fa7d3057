// How passes reach the scripts of a sequence.
#pragma once

#include <functional>

#include "compiler/script/script.hpp"

namespace leangrad::detail {

/// Gives a step a copy of its sequence, which other scripts may share, and lets `edit` change that.
/// It is closed afterwards.
void edit_sequence(Step& step, const std::function<void(ScriptLoop&)>& edit);

/// Assigns the buffers of its scripts, and drops the ports that they do not use.
void close_sequence(Step& step);

/// Undoes assign_buffers().
void forget_assignment(Script& script);

/// For each port, whether one of a loop's scripts writes it.
std::vector<bool> written_ports(const ScriptLoop& loop);

}  // namespace leangrad::detail
