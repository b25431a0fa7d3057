// Memory that a user's rule holds behind the ledger's back.
#pragma once

#include <string>

#include "testing/trial.hpp"

namespace leangrad::detail {

/// Describes it, if recording the trial's function shows any, and is otherwise empty.
std::string find_unbooked_memory(const Trial& trial);

}  // namespace leangrad::detail
