// How passes reach the scripts of a sequence.
#pragma once

#include <functional>

#include "compiler/script/script.hpp"

namespace leangrad::detail {

/// Gives a step a copy of its sequence, which other scripts may share, and lets `edit` change that.
/// The buffers of its scripts are assigned afterwards, and the ports that they no longer use go.
void edit_sequence(Step& step, const std::function<void(ScriptLoop&)>& edit);

/// Undoes assign_buffers().
void forget_assignment(Script& script);

/// For each port, whether one of a loop's scripts writes it.
std::vector<bool> written_ports(const ScriptLoop& loop);

}  // namespace leangrad::detail
